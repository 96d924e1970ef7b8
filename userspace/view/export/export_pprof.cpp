// The sampled stacks of slow and typical calls, as pprof's profile.proto. pprof reads it without
// gzip too.
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/text.h"
#include "paths/findings/findings.h"
#include "view/export/export.h"

namespace microflow {
namespace {

// The fields of the message Profile.
enum ProfileField : uint8_t {
  kSampleType = 1,
  kSample = 2,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kDefaultSampleType = 14,
};

// Writes a message whose fields are numbers, from field 1 on.
void add_numbers(protozero::pbf_writer& parent, uint32_t field,
                 std::initializer_list<uint64_t> numbers) {
  protozero::pbf_writer message(parent, field);
  for (uint32_t next = 1; const uint64_t number : numbers) message.add_uint64(next++, number);
}

class PprofWriter {
 public:
  explicit PprofWriter(std::string& bytes) : profile_(bytes) {
    string_id("");
    for (const char* name : {"slow", "typical"})
      add_numbers(profile_, kSampleType, {string_id(name), string_id("nanoseconds")});
    profile_.add_uint64(kDefaultSampleType, string_id("slow"));
  }

  void add(const StackWeight& stack) {
    std::vector<uint64_t> locations;
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame)
      locations.push_back(location_id(printable(*frame)));
    const std::array<int64_t, 2> values = {std::llround(stack.slow_ns),
                                           std::llround(stack.typical_ns)};
    protozero::pbf_writer sample(profile_, kSample);
    sample.add_packed_uint64(1, locations.begin(), locations.end());
    sample.add_packed_int64(2, values.begin(), values.end());
  }

 private:
  uint64_t string_id(const std::string& text) {
    const auto [id, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) profile_.add_string(kStringTable, text);
    return id->second;
  }

  // Each function has one location, with the same ID.
  uint64_t location_id(const std::string& name) {
    const auto [entry, is_new] = locations_.try_emplace(name, locations_.size() + 1);
    const uint64_t id = entry->second;
    if (!is_new) return id;
    add_numbers(profile_, kFunction, {id, string_id(name)});
    protozero::pbf_writer location(profile_, kLocation);
    location.add_uint64(1, id);
    constexpr uint32_t kLineField = 4;
    add_numbers(location, kLineField, {id});
    return id;
  }

  protozero::pbf_writer profile_;
  std::map<std::string, uint64_t> strings_;
  std::map<std::string, uint64_t> locations_;
};

}  // namespace

std::string export_pprof(const ExportSource& source) {
  std::string bytes;
  PprofWriter writer(bytes);
  size_t count = 0;
  for (const FunctionSummary& summary : source.functions) {
    const std::vector<StackWeight> stacks = find_tail_causes(summary).stacks;
    for (const StackWeight& stack : stacks) writer.add(stack);
    count += stacks.size();
  }
  if (count == 0)
    fail("{} has no sampled stacks; `why` and `record --tail` take them", source.recording.path());
  return bytes;
}

}  // namespace microflow
