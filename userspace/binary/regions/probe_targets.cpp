#include "binary/regions/probe_targets.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/elf/function_name.h"
#include "binary/regions/inlined_copies.h"
#include "binary/regions/region_search.h"

namespace microflow {
namespace {

// Copies are named after their host functions. Only where that is not enough do they get numbers,
// so that their names stay the same from one build to the next.
void number_namesakes(std::vector<FoundFunction>& copies) {
  std::map<std::string, int> totals;
  std::map<std::string, int> seen;
  for (const FoundFunction& copy : copies) ++totals[copy.name];
  for (FoundFunction& copy : copies) {
    if (totals[copy.name] > 1) copy.name += fmt::format(" #{}", ++seen[copy.name]);
    copy.symbol.name = copy.name;
  }
}

std::vector<FoundFunction> named_regions(const Objects& objects, const RegionName& name,
                                         const std::string& wanted) {
  std::vector<FoundFunction> regions = find_regions(objects, name);
  for (FoundFunction& region : regions) {
    region.name = regions.size() == 1 ? wanted : fmt::format("{} in {}", wanted, region.name);
    region.copy_of = wanted;
  }
  number_namesakes(regions);
  return regions;
}

std::string refusals_text(const std::vector<std::string>& refusals) {
  constexpr size_t kMostListed = 3;
  std::vector<std::string> listed = refusals;
  listed.resize(std::min(listed.size(), kMostListed));
  if (refusals.size() > listed.size())
    listed.push_back(fmt::format("and {} more", refusals.size() - listed.size()));
  return join(listed, "; ");
}

// Returns a note on the copies that it leaves out, or an empty string.
std::string add_copies(std::vector<FoundFunction>& targets, const InlinedFunction& inlined,
                       size_t room) {
  if (targets.size() + inlined.calls.size() > room) {
    return fmt::format("It is inlined at {}, which is more than can be probed at once.",
                       count_of(inlined.calls.size(), "call site"));
  }
  InlinedCopies copies = find_inlined_copies(inlined.object, inlined.calls, inlined.name);
  number_namesakes(copies.timed);
  if (!copies.timed.empty()) {
    for (FoundFunction& target : targets) target.copy_of = inlined.name;
  }
  std::ranges::move(copies.timed, std::back_inserter(targets));
  if (copies.refusals.empty()) return "";
  return fmt::format("At {}, its inlined code cannot be timed: {}.",
                     count_of(copies.refusals.size(), "call site"), refusals_text(copies.refusals));
}

}  // namespace

bool has_probe_target(FunctionFinder& finder, const std::string& wanted) {
  if (finder.has(wanted)) return true;
  const auto region = parse_region_name(wanted);
  return region && has_region(*finder.objects().front(), *region);
}

std::vector<FoundFunction> find_probe_targets(FunctionFinder& finder, const std::string& wanted,
                                              size_t room) {
  const bool has_symbol = finder.has(wanted);
  if (const auto region = parse_region_name(wanted); region && !has_symbol)
    return named_regions(finder.objects(), *region, wanted);
  std::vector<FoundFunction> targets;
  std::optional<InlinedFunction> inlined =
      has_symbol || is_address(wanted) ? std::nullopt : finder.find_inlined(wanted);
  if (!inlined) {
    targets = finder.find(wanted);
    if (is_glob(wanted) || is_address(wanted)) {
      for (FoundFunction& target : targets) {
        if (const size_t count = finder.inlined_count(target); count > 0) {
          target.notes.push_back(
              fmt::format("It is also inlined at {}, which only its own name selects.",
                          count_of(count, "call site")));
        }
      }
      return targets;
    }
    inlined = finder.inlined_copies_of(targets.front());
  }
  const std::string note = inlined->calls.empty() ? "" : add_copies(targets, *inlined, room);
  if (targets.empty()) {
    fail_with_hint(fmt::format("'{}' has no code of its own. {}", wanted,
                               note.empty() ? "No instruction of it can be reached." : note),
                   "Record one of its callers or a region, or rebuild it with "
                   "__attribute__((noinline)).");
  }
  if (!note.empty()) targets.front().notes.push_back(note);
  return targets;
}

}  // namespace microflow
