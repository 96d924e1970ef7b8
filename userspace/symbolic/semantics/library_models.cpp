#include "symbolic/semantics/library_models.h"

#include <map>

namespace microflow {
namespace {

constexpr uint64_t kMostBytesModelled = 1 << 20;
// The most symbolic bytes that one comparison or search may involve.
constexpr size_t kMostBytesOpen = 4096;

Word byte_at(Machine& machine, Address address) {
  return machine.known(machine.memory.read(address, 1), 8);
}

bool is_surely(Word condition) { return condition.term == nullptr && condition.bits != 0; }

}  // namespace

std::optional<LibraryFunction> library_function_named(std::string_view symbol) {
  using enum LibraryFunction;
  static const std::map<std::string_view, LibraryFunction> kByName = {
      {"memcmp", kMemcmp},         {"bcmp", kMemcmp},     {"__memcmpeq", kMemcmp},
      {"strcmp", kStrcmp},         {"strncmp", kStrncmp}, {"strlen", kStrlen},
      {"strnlen", kStrnlen},       {"memchr", kMemchr},   {"strchr", kStrchr},
      {"memcpy", kMemmove},        {"memmove", kMemmove}, {"__memcpy_chk", kMemmove},
      {"__memmove_chk", kMemmove}, {"memset", kMemset},   {"__memset_chk", kMemset}};
  const auto found = kByName.find(symbol);
  return found == kByName.end() ? std::nullopt : std::optional(found->second);
}

LibraryCall::LibraryCall(Machine& machine, LibraryFunction function)
    : function_(function), first_(machine.pin(machine.general(kRdi))) {
  using enum LibraryFunction;
  machine.touch(machine.general(kRdi), 0, false);
  if (function == kMemchr || function == kStrchr || function == kMemset) {
    second_ = machine.general(kRsi, 8);
  } else if (function == kStrnlen) {
    count_ = machine.pin(machine.general(kRsi));
  } else if (function != kStrlen) {
    machine.touch(machine.general(kRsi), 0, false);
    second_ = Word(machine.pin(machine.general(kRsi)), 64);
  }
  if (function != kStrcmp && function != kStrlen && function != kStrnlen && function != kStrchr)
    count_ = machine.pin(machine.general(kRdx));
}

// C specifies only the sign of the result. The term uses this run's real value for the sign that
// this run had, and 1 or -1 for the opposite sign.
Word LibraryCall::compare(Machine& machine, uint64_t returned) const {
  const bool ends_at_zero = function_ != LibraryFunction::kMemcmp;
  std::vector<std::pair<Word, Word>> pairs;
  uint64_t size = 0;
  for (bool is_over = false; size < count_ && !is_over && !machine.has_met_unknown(); ++size) {
    const Word a = byte_at(machine, first_ + size);
    const Word b = byte_at(machine, Address(second_.bits) + size);
    is_over = is_surely(~equal(a, b)) ||
              (ends_at_zero && (is_surely(is_zero(a)) || is_surely(is_zero(b))));
    if (is_over || a.term != nullptr || b.term != nullptr) pairs.emplace_back(a, b);
    if (pairs.size() > kMostBytesOpen || size > kMostBytesModelled) machine.known(std::nullopt, 1);
  }
  machine.touch(Word(first_.value(), 64), size, false);
  machine.touch(second_, size, false);
  Word is_same = truth(true);
  Word is_less = truth(false);
  for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) {
    const auto [a, b] = *pair;
    const Word ends = ends_at_zero ? is_zero(a.term == nullptr ? a : b) : truth(false);
    is_less = below(a, b) | (equal(a, b) & ~ends & is_less);
    is_same = equal(a, b) & (ends | is_same);
  }
  const Word result(returned, 32);
  const int64_t sign = as_signed(returned, 32);
  return choose(
      is_same, result.like(0),
      choose(is_less, sign < 0 ? result : result.like(-1), sign > 0 ? result : result.like(1)));
}

Word LibraryCall::search(Machine& machine) const {
  const bool gives_length =
      function_ == LibraryFunction::kStrlen || function_ == LibraryFunction::kStrnlen;
  std::vector<std::pair<Word, uint64_t>> stops;
  uint64_t size = 0;
  for (bool is_over = false; size < count_ && !is_over && !machine.has_met_unknown(); ++size) {
    const auto stop_if = [&](Word condition, uint64_t result) {
      if (!is_surely(~condition)) stops.emplace_back(condition, result);
      is_over |= is_surely(condition);
    };
    const Word byte = byte_at(machine, first_ + size);
    if (!gives_length) stop_if(equal(byte, second_), (first_ + size).value());
    if (function_ != LibraryFunction::kMemchr) stop_if(is_zero(byte), gives_length ? size : 0);
    if (stops.size() > kMostBytesOpen || size > kMostBytesModelled) machine.known(std::nullopt, 1);
  }
  machine.touch(Word(first_.value(), 64), size, false);
  Word result(gives_length ? size : 0, 64);
  for (auto stop = stops.rbegin(); stop != stops.rend(); ++stop)
    result = choose(stop->first, Word(stop->second, 64), result);
  return result;
}

void LibraryCall::fill(Machine& machine) const {
  std::vector<Cell> cells(std::min(count_, kMostBytesModelled));
  const bool copies = function_ == LibraryFunction::kMemmove;
  for (size_t index = 0; index < cells.size(); ++index) {
    if (copies) cells[index] = machine.memory.at(Address(second_.bits) + index);
    if (!copies) spread(second_, {&cells[index], 1});
  }
  for (size_t index = 0; index < cells.size(); ++index)
    machine.memory.at(first_ + index) = cells[index];
  if (copies) machine.touch(second_, count_, false);
  machine.touch(Word(first_.value(), 64), count_, true);
}

bool LibraryCall::finish(Machine& machine, uint64_t returned) const {
  using enum LibraryFunction;
  machine.begin_instruction();
  Word result(returned, 64);
  if (function_ == kMemmove || function_ == kMemset) {
    fill(machine);
    if (count_ > kMostBytesModelled) return false;
  } else if (function_ == kMemcmp || function_ == kStrcmp || function_ == kStrncmp) {
    result = joined(Word(returned >> 32, 32), compare(machine, returned));
  } else {
    result = search(machine);
  }
  machine.set_general(kRax, result);
  return !machine.has_lost_input() && machine.observe(kRax, returned);
}

}  // namespace microflow
