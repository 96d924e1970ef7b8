#include "sandbox/work_check.h"

#include "../property.h"
#include "model/value_layout.h"

namespace microflow {
namespace {

// A call whose replay takes 20 ns warm, and at most 1 µs more from cold.
WorkEvidence call_taking(double production_ns, uint64_t instruction_count = 50) {
  return {{instruction_count, 20, 1000}, production_ns, 300};
}

TEST(WorkCheck, RejectsAPathThatWasAlwaysSlowInProduction) {
  std::vector<WorkEvidence> calls(1000, call_taking(500));
  calls.insert(calls.end(), 10, call_taking(7000, 12));
  const std::vector<size_t> rejected = find_other_work(calls);
  ASSERT_EQ(rejected.size(), 10U);
  EXPECT_EQ(rejected.front(), 1000U);
}

TEST(WorkCheck, RejectsOnlyTheMissesOfACacheThatSometimesHits) {
  std::vector<WorkEvidence> calls(70, call_taking(100));
  calls.insert(calls.end(), 30, call_taking(20'000));
  EXPECT_EQ(find_other_work(calls).size(), 30U);
}

PROPERTY(WorkCheck, ForgivesAFewInterruptedCalls, ()) {
  const auto count = pick<size_t>(20, 2000);
  std::vector<WorkEvidence> calls;
  calls.reserve(count);
  for (size_t index = 0; index < count; ++index)
    calls.push_back(call_taking(index % 10 == 9 ? pick(2000, 5'000'000) : pick(0, 1300)));
  RC_ASSERT(find_other_work(calls).empty());
}

TEST(WorkCheck, ForgivesColdProbesAndThePreemptionOfNestedCalls) {
  EXPECT_TRUE(find_other_work(std::vector<WorkEvidence>(500, {{3, 2, 400}, 1900, 140})).empty());
  std::vector<WorkEvidence> recursive(400, {{900, 300, 4000}, 200'000, 460'000});
  recursive.insert(recursive.end(), 200, {{900, 300, 4000}, 4'000'000, 460'000});
  EXPECT_TRUE(find_other_work(recursive).empty());
}

TEST(ValueLayout, NamesMembersAndKnowsPadding) {
  // struct Book { char side; struct Level { long price; char flag; } levels[2]; }
  Signature signature;
  signature.types.push_back({TypeKind::kChar, "char", 1});
  signature.types.push_back({TypeKind::kSigned, "long", 8});
  signature.types.push_back(
      {.kind = TypeKind::kStruct, .size = 16, .members = {{"price", 2, 0}, {"flag", 1, 64}}});
  signature.types.push_back({.kind = TypeKind::kArray, .size = 32, .target = 3, .count = 2});
  signature.types.push_back(
      {.kind = TypeKind::kStruct, .size = 40, .members = {{"side", 1, 0}, {"levels", 4, 64}}});
  const TypeId book = 5;

  EXPECT_EQ(part_at(signature, book, 27).path, ".levels[].price");
  EXPECT_EQ(part_at(signature, book, 27).offset, 24U);
  std::string map;
  for (uint64_t offset = 0; offset <= 40; ++offset)
    map += holds_data(signature, book, offset) ? 'x' : '.';
  EXPECT_EQ(map, "x.......xxxxxxxxx.......xxxxxxxxx........");
}

}  // namespace
}  // namespace microflow
