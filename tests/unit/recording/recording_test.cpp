#include "recording/recording.h"

#include <sys/mman.h>

#include "../property.h"
#include "../scratch_file.h"
#include "recording/format.h"
#include "recording/writer.h"

namespace microflow {
namespace {

// Few addresses and few contents, so that versions are shared and serve as bases.
std::vector<Page> any_pages() {
  std::vector<Page> pages;
  for (uint64_t number = 16; number < 20; ++number) {
    auto bytes = std::make_shared<PageBytes>();
    bytes->fill(pick(0, 3));
    if (pick(0, 2) == 0) pages.push_back({Address(number * kPageSize), pick(1, 4), bytes});
  }
  return pages;
}

PROPERTY(Recording, KeptCallsComeBackWholeAfterOthersAreRemoved, (const Bytes& text)) {
  const ScratchFile file;
  std::map<RowId, Call> kept;
  RecordingWriter writer(file.path());
  const RowId run = writer.add_run({.kind = "record"});
  const RowId function = writer.add_function({.run = run}, {});
  const RowId space = writer.add_space(run, 1, "");
  writer.publish();
  for (int i = 0; i < 12; ++i) {
    Call call{.function = function, .space = space, .start_ns = i, .pages = any_pages()};
    call.registers.general.fill(*rc::gen::arbitrary<uint64_t>());
    call.buffers = {{0, Address(~0ULL - 9999), text, text}, {1, Address(8), text, std::nullopt}};
    kept[writer.add_call(call)] = call;
    if (pick(0, 3) == 0) writer.remove_call(kept.extract(kept.begin()).key());
    writer.commit();
  }
  writer.finish(run);

  Recording recording(file.path());
  const std::vector<Call> calls = recording.calls(function);
  RC_ASSERT(calls.size() == kept.size());
  for (const Call& call : calls) {
    const Call& original = kept.at(call.id);
    RC_ASSERT(call.registers.general == original.registers.general);
    RC_ASSERT(call.buffers[0].address == original.buffers[0].address);
    RC_ASSERT(call.buffers[0].at_exit == text && !call.buffers[1].at_exit);
    RC_ASSERT(std::ranges::is_permutation(
        recording.pages(call.id), original.pages, [](const Page& a, const Page& b) {
          return a.address == b.address && a.protection == b.protection && *a.bytes == *b.bytes;
        }));
  }
}

TEST(Recording, ExtraPagesComeBackOnlyWhenAskedFor) {
  const ScratchFile file;
  RecordingWriter writer(file.path());
  const RowId run = writer.add_run({.kind = "record"});
  const RowId function = writer.add_function({.run = run}, {});
  Call call{.function = function, .space = writer.add_space(run, 1, "")};
  writer.publish();
  const Address touched(kPageSize);
  const Address extra(2 * kPageSize);
  for (const uint8_t version : {1, 2}) {
    const auto bytes = std::make_shared<PageBytes>(PageBytes{version});
    call.start_ns = version;
    call.pages = {{touched, 3, bytes}, {extra, 3, bytes, true}};
    writer.add_call(call);
  }
  writer.finish(run);

  Recording recording(file.path());
  const Call second = recording.calls(function).at(1);
  ASSERT_EQ(recording.pages(second.id).size(), 1U);
  EXPECT_EQ(recording.pages(second.id)[0].address, touched);
  EXPECT_FALSE(recording.extra_page(second, touched));
  const Page found = recording.extra_page(second, extra).value();
  EXPECT_EQ(found.protection, 3);
  EXPECT_EQ(found.bytes->front(), 2);
}

TEST(Recording, ObjectsOfSeveralChunksComeBackWhole) {
  const ScratchFile file;
  const std::string start = try_read_text("/bin/true").value();
  Bytes contents(start.begin(), start.end());
  while (contents.size() < 2 * kObjectChunkSize + 5) contents.push_back(contents.size() % 251);
  const ElfFile program(contents, "big");
  RecordingWriter writer(file.path());
  const RowId object = writer.add_object(program);
  writer.store_contents(object, program);
  writer.publish();
  EXPECT_EQ(Recording(file.path()).object_contents(object), contents);
}

TEST(Recording, ARunKeepsItsOwnFieldsApartFromTheUsersLabels) {
  const ScratchFile file;
  RecordingWriter writer(file.path());
  const RowId id = writer.add_run({.kind = "replay",
                                   .labels = {{"rack", "7"}},
                                   .stripped = Strip::kMemory,
                                   .cpu = 3,
                                   .clock = {0.25, 7.5, 0}});
  writer.finish(id);
  const microflow::Run run = Recording(file.path()).run(id);
  EXPECT_EQ(run.labels.size(), 1U);
  EXPECT_EQ(run.clock.uncertainty_ns, 7.5);
  const std::map<std::string, std::string> shown = {{"rack", "7"},
                                                    {"stripped", "memory"},
                                                    {"cpu", "3"},
                                                    {"ns_per_cycle", "0.25"},
                                                    {"timer_uncertainty_ns", "7.5"},
                                                    {"shared_core_share", "0.00"}};
  EXPECT_EQ(run.shown_labels(), shown);
}

}  // namespace
}  // namespace microflow
