#include "paths/tree/divergence.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/units.h"

namespace microflow {
namespace {

// An object's path and a file offset, which identify code in any process.
using PlaceKey = std::pair<std::string_view, uint64_t>;
using EdgeKey = std::pair<PlaceKey, PlaceKey>;

PlaceKey key_of(CodePlace place) { return {place.routine->object, place.file_offset()}; }
EdgeKey key_of(const Edge& edge) { return {key_of(edge.from), key_of(edge.to)}; }

bool is_loop(const Edge& edge) {
  return edge.kind == BranchKind::kJump && edge.to.routine == edge.from.routine &&
         edge.to.address <= edge.from.address;
}

// The branches that one call took, in order, and how often it took each.
struct CallBranches {
  explicit CallBranches(const TracedCall& call)
      : edges(call.tree.edges),
        steps(std::span(call.tree.steps)
                  .subspan(call.node.first_step, call.node.end_step - call.node.first_step)),
        counts(edges.size()) {
    for (const uint32_t step : steps) ++counts[step];
    for (size_t edge = 0; edge < edges.size(); ++edge) {
      if (counts[edge] > 0) counts_by_key[key_of(edges[edge])] = counts[edge];
    }
  }

  const Edge& at(size_t step) const { return edges[steps[step]]; }
  uint64_t count_of(const Edge& edge) const {
    const auto found = counts_by_key.find(key_of(edge));
    return found == counts_by_key.end() ? 0 : found->second;
  }

  const std::vector<Edge>& edges;
  std::span<const uint32_t> steps;
  std::vector<uint64_t> counts;
  std::map<EdgeKey, uint64_t> counts_by_key;
};

// Returns the loop or call edge that the slow call takes most in excess of the typical one. A loop
// gets a small bonus so that it outranks the calls in its body, although its back edge is taken one
// time fewer than they are.
std::optional<uint32_t> find_excess(const CallBranches& slow,
                                    const std::optional<CallBranches>& typical) {
  std::optional<uint32_t> best;
  uint64_t most = 0;
  for (uint32_t number = 0; number < slow.edges.size(); ++number) {
    const Edge& edge = slow.edges[number];
    if (slow.counts[number] == 0 || (!is_loop(edge) && edge.kind != BranchKind::kCall)) continue;
    const uint64_t usual = typical ? typical->count_of(edge) : 0;
    if (slow.counts[number] <= usual) continue;
    const uint64_t excess = slow.counts[number] - usual;
    // One jump backwards need not be a loop.
    if (is_loop(edge) && slow.counts[number] == 1) continue;
    const uint64_t score = is_loop(edge) ? 2 * excess + 3 : 2 * excess;
    if (score > most) {
      best = number;
      most = score;
    }
  }
  return best;
}

// Both calls ran the same straight-line code and then took the given branches. Returns the branch
// at the lower address, which one call took and the other fell through.
std::optional<CodePlace> fork_between(const CallBranches& slow, size_t slow_step,
                                      const CallBranches& typical, size_t typical_step) {
  if (slow_step >= slow.steps.size() && typical_step >= typical.steps.size()) return std::nullopt;
  if (typical_step >= typical.steps.size()) return slow.at(slow_step).from;
  const CodePlace theirs = typical.at(typical_step).from;
  if (slow_step >= slow.steps.size()) return theirs;
  const CodePlace ours = slow.at(slow_step).from;
  return key_of(theirs) < key_of(ours) ? theirs : ours;
}

std::optional<CodePlace> first_fork(const CallBranches& slow, const CallBranches& typical) {
  size_t step = 0;
  while (step < std::min(slow.steps.size(), typical.steps.size()) &&
         key_of(slow.at(step)) == key_of(typical.at(step))) {
    ++step;
  }
  return fork_between(slow, step, typical, step);
}

// Searches backwards from the first use of `edge` for the last branch target that both calls
// reached, and returns where they diverged after it. Callees that have already returned are
// skipped: that both calls used malloc, for example, says nothing about their paths.
std::optional<CodePlace> fork_before(uint32_t edge, const CallBranches& slow,
                                     const CallBranches& typical, bool has_start) {
  std::map<PlaceKey, size_t> step_after;
  for (size_t step = 0; step < typical.steps.size(); ++step) {
    step_after[key_of(typical.at(step).to)] = step + 1;
  }
  size_t nesting = 0;
  for (size_t next = std::ranges::find(slow.steps, edge) - slow.steps.begin(); next > 0; --next) {
    const Edge& before = slow.at(next - 1);
    const auto shared = step_after.find(key_of(before.to));
    if (nesting == 0 && shared != step_after.end() &&
        (before.kind != BranchKind::kCall || typical.count_of(before) > 0)) {
      return fork_between(slow, next, typical, shared->second);
    }
    if (before.kind == BranchKind::kReturn) ++nesting;
    if (before.kind == BranchKind::kCall && nesting > 0) --nesting;
  }
  return has_start ? fork_between(slow, 0, typical, 0) : std::nullopt;
}

}  // namespace

bool TracedCall::is_whole() const {
  const auto hole = std::ranges::lower_bound(tree.holes, node.first_step);
  return node.is_start_seen && node.is_end_seen &&
         (hole == tree.holes.end() || *hole > node.end_step);
}

std::string describe_divergence(const TracedCall& slow, const std::optional<TracedCall>& typical,
                                const LineFinder& find_line) {
  const auto where = [&](CodePlace place) {
    const std::string line = find_line(place);
    return line.empty() ? place.text() : fmt::format("{} ({})", place.text(), line);
  };
  const CallBranches ours(slow);
  std::optional<CallBranches> theirs;
  if (typical) theirs.emplace(*typical);
  const std::optional<uint32_t> excess = find_excess(ours, theirs);
  if (!excess) {
    if (!theirs) return "";
    if (!slow.is_whole())
      return "As far as it was traced, it repeats nothing more than a typical call.";
    const auto fork = first_fork(ours, *theirs);
    if (!fork) return "It takes the same branches as a typical call.";
    return fmt::format(
        "It leaves a typical call's path at {}, but repeats nothing more than that does.",
        where(*fork));
  }

  const Edge& edge = ours.edges[*excess];
  const std::string times =
      (slow.is_whole() ? "" : "at least ") + count_of(ours.counts[*excess], "time");
  const std::string what =
      is_loop(edge) ? fmt::format("The loop at {} repeats {}", where(edge.from), times)
                    : fmt::format("{} calls {} {}", where(edge.from), edge.to.name(), times);
  if (!theirs) return what + ".";
  if (const uint64_t usual = theirs->count_of(edge); usual > 0) {
    return fmt::format("{}, against {} in a typical call.", what, format_count(usual));
  }
  const auto fork = fork_before(*excess, ours, *theirs, slow.is_whole());
  const std::string never = what + ", and never in a typical call.";
  return fork ? fmt::format("It leaves a typical call's path at {}. {}", where(*fork), never)
              : never;
}

}  // namespace microflow
