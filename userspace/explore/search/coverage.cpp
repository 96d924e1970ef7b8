#include "explore/search/coverage.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "binary/functions/function_exits.h"

namespace microflow {

BranchCoverage::BranchCoverage(const Program& program)
    : mapping_(*program.code_mapping_at(program.calls.front().entry)) {
  const std::string prefix = program.function.symbol + '.';
  const Object& object = *mapping_.object;
  add_code_at(program.function.address);
  for (const FunctionSymbol& symbol : object.symbols()) {
    if (symbol.name.starts_with(prefix + "cold")) add_code_at(symbol.address);
  }
  // Also cover the parts that the compiler split off the function, which have no names in a
  // stripped object. If the function has no branch, it is only a wrapper, so cover its callees too.
  size_t wrapper_end = code_.size();
  for (size_t index = 0; index < code_.size(); ++index) {
    if (code_[index].flow == Flow::kConditionalJump && !follows_canary_check(index))
      wrapper_end = 0;
  }
  for (size_t index = 0; index < code_.size(); ++index) {
    const Instruction instruction = code_[index];
    const auto range =
        instruction.has_target() ? object.range_holding(instruction.target) : std::nullopt;
    if (!range || is_linkage_stub(object, range->start)) continue;
    const auto symbols = object.symbols_at(range->start);
    if (index < wrapper_end ||
        (symbols.empty() ? !instruction.is_call() : symbols.front().name.starts_with(prefix)))
      add_code_at(range->start);
  }
}

void BranchCoverage::add_code_at(uint64_t address) {
  constexpr size_t kMostRanges = 24;
  const auto range = mapping_.object->range_holding(address);
  if (!range || is_own(Address(address + mapping_.bias)) || ranges_.size() == kMostRanges) return;
  if (const auto code = mapping_.object->decode_range(*range)) {
    ranges_.push_back(*range);
    code_.insert(code_.end(), code->begin(), code->end());
  }
}

bool BranchCoverage::add(const std::vector<BranchEdge>& edges) {
  const size_t before = taken_.size();
  taken_.insert(edges.begin(), edges.end());
  return taken_.size() > before;
}

bool BranchCoverage::is_own(Address site) const {
  return std::ranges::any_of(
      ranges_, [&](CodeRange range) { return range.contains(site.value() - mapping_.bias); });
}

ByteView BranchCoverage::code_of(const Instruction& instruction) const {
  return mapping_.object->file().code_from(instruction.address);
}

bool BranchCoverage::follows_canary_check(size_t index) const {
  constexpr uint64_t kCanaryOffset = 0x28;
  for (size_t back = 1; back <= std::min<size_t>(index, 2); ++back) {
    const auto operation = decode_operation(code_of(code_[index - back]), 0);
    if (operation && std::ranges::any_of(operation->operands, [](const Operand& each) {
          return each.is_thread_local && each.value == kCanaryOffset;
        }))
      return true;
  }
  return false;
}

std::string BranchCoverage::why_missed(BranchEdge edge, BranchEdge other,
                                       bool has_approximated) const {
  const auto found = tries_.find(edge);
  const EdgeTries tries = found == tries_.end() ? EdgeTries() : found->second;
  if (tries.overran > 0) return "needs a longer buffer";
  if (!has(other)) return "lies behind another missed edge";
  if (tries.undecided > 0) return "the solver ran out of time";
  if (tries.untried > 0)
    return fmt::format("impossible on {} to it; {} not tried", count_of(tries.impossible, "way"),
                       format_count(tries.untried));
  if (tries.impossible > 0)
    return fmt::format(
        "impossible on {} found to it",
        tries.impossible == 1 ? "the one way" : "all " + count_of(tries.impossible, "way"));
  return has_approximated ? "no input decides it, unless through an approximated value"
                          : "no input decides it on any path found";
}

void BranchCoverage::report(SymbolMap& symbols, bool is_steered, ExploreResult& result) const {
  result.edges_reached =
      std::ranges::count_if(taken_, [&](BranchEdge edge) { return is_own(edge.first); });
  const auto edge_of = [&](const Instruction& jump, bool is_taken) {
    return BranchEdge(jump.address + mapping_.bias,
                      (is_taken ? jump.target : jump.next()) + mapping_.bias);
  };
  for (size_t index = 0; index < code_.size(); ++index) {
    const Instruction& jump = code_[index];
    for (const bool is_taken : {true, false}) {
      const BranchEdge edge = edge_of(jump, is_taken);
      if (jump.flow != Flow::kConditionalJump || has(edge)) continue;
      const BranchEdge other = edge_of(jump, !is_taken);
      const std::string reason =
          has(other) && follows_canary_check(index) ? "the stack protector's failure"
          : is_steered ? why_missed(edge, other, result.approximated_instructions > 0)
                       : "no mutation took it";
      result.missed_edges.push_back({jump.address, edge.second.value() - mapping_.bias,
                                     symbols.place_of(edge.first),
                                     disassemble(code_of(jump), jump.address), is_taken, reason});
    }
  }
}

}  // namespace microflow
