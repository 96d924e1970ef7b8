#include <fmt/core.h>

#include "base/clock.h"
#include "collect/window_planner.h"
#include "property.h"
#include "recording/signature_json.h"
#include "stats/dependence.h"
#include "view/value_reader.h"

namespace microflow {
namespace {

// The target loses `rate` of each window, which changes now and then.
PROPERTY(WindowPlanner, HoldsTheBudgetAndTheCap, ()) {
  const Limits limits{pick(1, 100) / 1000.0, pick(0, 2) == 0 ? 1 : pick(1, 500) / 1000.0};
  WindowPlanner planner(limits, pick(0, 1000));
  Usage total;
  double rate = 0;
  for (int64_t next_change_ns = 0; total.duration_ns < 300 * kSecond;) {
    if (total.duration_ns >= next_change_ns) {
      rate = pick(0, 3) == 0 ? 0 : pick(1, 1000) / 1000.0;
      next_change_ns += 10 * kSecond;
    }
    const Window window = planner.next();
    const auto length_ns = static_cast<int64_t>(
        std::min(static_cast<double>(window.length_ns),
                 static_cast<double>(window.cost_limit_ns) / std::max(rate, 1e-9)));
    const int64_t attaching_ns = window.gap_ns > 0 ? 200 * kMicrosecond : 0;
    const Usage usage{window.gap_ns + attaching_ns + length_ns, attaching_ns + length_ns, length_ns,
                      attaching_ns + static_cast<int64_t>(rate * static_cast<double>(length_ns))};
    planner.account(usage);
    total += usage;
  }
  const auto share = [&](int64_t ns) {
    return static_cast<double>(ns) / static_cast<double>(total.duration_ns);
  };
  RC_ASSERT(share(total.cost_ns) <= 1.02 * limits.budget.value());
  RC_ASSERT(share(total.probed_ns) <= 1.02 * limits.max_probed);
  RC_ASSERT(share(total.admitted_ns) >= 0.4 * std::min(limits.budget.value(), limits.max_probed));
}

PROPERTY(Dependence, IsFoundOnlyWhereThereIsOne, ()) {
  std::mt19937_64 random(pick(0, 1000000));
  std::exponential_distribution<> noise;
  const uint64_t values = pick(3, 50);
  std::vector<Observation> unrelated;
  std::vector<Observation> peaked;
  for (int count = pick(300, 1000); count > 0; --count) {
    const auto cause = static_cast<double>(random() % values);
    unrelated.push_back({cause, noise(random)});
    peaked.push_back(
        {cause, noise(random) - 30 * std::abs(cause / static_cast<double>(values - 1) - 0.5)});
  }
  RC_ASSERT(!find_dependence(unrelated, 1));
  RC_ASSERT(find_dependence(peaked, 100).has_value());
}

// A recording may come from anyone.
PROPERTY(Signature, AnyThatDecodesCanBePrinted, ()) {
  const auto number = [] {
    return std::array<uint64_t, 8>{0, 1, 2, 4, 8, 17, 4096, UINT64_MAX}.at(pick(0, 8));
  };
  Signature signature;
  for (TypeId id = 1; id < 12; ++id) {
    Type type{static_cast<TypeKind>(pick(0, 12)), "t", number(), pick<TypeId>(0, id), number()};
    for (int count = pick(0, 6); count > 0; --count)
      type.members.push_back({"m", pick<TypeId>(0, id), number(), static_cast<uint32_t>(number())});
    type.enumerators = {{"e", 1}};
    if (pick(0, 2) == 0) type.sequence.end_offset = number();
    signature.types.push_back(type);
    signature.parameters.push_back(
        {fmt::format("p{}", id),
         id,
         {{static_cast<Place>(pick(0, 5)), pick<uint64_t>(0, 8), number()}},
         pick(0, 2) == 0});
  }
  const std::string text = encode_signature(signature);
  const Function function{.signature = decode_signature(text)};
  RC_ASSERT(encode_signature(function.signature.value()) == text);
  Call call{.vector_registers = VectorRegisters(),
            .buffers = {{0, Address(0), Bytes(4096, pick(0, 2))}}};
  call.registers.general.fill(number());
  RC_ASSERT(read_arguments(function, call).size() == signature.parameters.size());

  std::string damaged = text;
  damaged[pick<size_t>(0, text.size())] = static_cast<char>(pick(32, 127));
  error_from([&] { read_arguments({.signature = decode_signature(damaged)}, call); });
}

TEST(Signature, RefusesANumberThatIsNotAnInteger) {
  const std::string error = error_from(
      [] { decode_signature(R"({"types":[{"kind":"signed","name":"int","size":1e100}]})"); });
  EXPECT_EQ(error, "a signature holds a number that is not a 64-bit integer");
}

}  // namespace
}  // namespace microflow
