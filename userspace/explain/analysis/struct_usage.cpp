#include "explain/analysis/struct_usage.h"

#include <algorithm>
#include <bit>

#include "explain/core/memory_hierarchy.h"

namespace microflow {
namespace {

// A bit for each byte of each line that the call reads or writes.
std::unordered_map<uint64_t, uint64_t> bytes_used_by(const DecodedCall& call) {
  std::unordered_map<uint64_t, uint64_t> used;
  for (const Access& access : call.accesses) {
    for_each_line(access.range, [&](Address line) {
      const AddressRange part = access.range.intersect({line, line + kLineSize});
      used[line.value()] |= ones(part.size()) << (part.start - line);
    });
  }
  return used;
}

Address line_holding(Address address) { return Address(address.value() / kLineSize * kLineSize); }

}  // namespace

StructUsage::Tally& StructUsage::count_members(const Nesting& nesting, const Access& access,
                                               double weight) {
  const DataType& type = *nesting.type;
  Tally& tally = tallies_[{type.name, type.size}];
  if (tally.use.members.empty()) {
    tally.use = {type.name, type.size};
    for (const DataType::Member& member : type.members)
      tally.use.members.push_back({member.name, member.offset, member.type->size});
  }
  for (StructUse::Member& member : tally.use.members) {
    if (member.offset < nesting.offset + access.range.size() &&
        nesting.offset < member.offset + member.size)
      member.accesses += weight;
  }
  return tally;
}

void StructUsage::add(const StudiedCall& call, ExplainResult& result) {
  const double weight = call.sampled.weight;
  const AddressRange frame = call.sampled.subject->checked.own_stack;
  std::map<Tally*, std::set<Address>> lines;
  tracker_.follow(call.decoded, [&](const Access& access, const std::vector<Nesting>& path) {
    if (frame.contains(access.range.start)) return;
    // The access counts for the innermost struct. For those around it, it only touches a member.
    Tally* tally = nullptr;
    uint64_t offset = 0;
    for (const Nesting& nesting : path) {
      if (!nesting.type->is_own_struct) continue;
      tally = &count_members(nesting, access, weight);
      offset = nesting.offset;
    }
    if (tally == nullptr) return;
    const double cycles = weight * time_charged_to(call.timeline, access.step).cycles();
    tally->use.cycles += cycles;
    tally->cycles[call.site_at(access.step)] += cycles;
    if (lines[tally].insert(line_holding(access.range.start)).second)
      tally->first_touches[&call.decoded].push_back({access.range.start - offset, offset});
    ExplainedInstruction& instruction = result.instructions[call.code_at(access.step)];
    instruction.struct_name = tally->use.name;
    const auto member = std::ranges::find(tally->use.members, offset, &StructUse::Member::offset);
    if (instruction.variable.empty() && member != tally->use.members.end())
      instruction.variable = tally->use.name + "::" + member->name;
  });
  if (lines.empty()) return;
  const auto used = bytes_used_by(call.decoded);
  for (const auto& [tally, own] : lines) {
    tally->use.lines += weight * static_cast<double>(own.size());
    for (const Address line : own)
      tally->use.used_bytes += weight * std::popcount(used.at(line.value()));
  }
}

// Objects that were neighbours stay so, as in an array. Others come no nearer to each other.
Packing StructUsage::packed(const Tally& tally) {
  const StructUse& use = tally.use;
  Packing packing{use, std::ranges::max_element(tally.cycles, {}, [](const auto& each) {
                         return each.second;
                       })->first};
  const uint64_t size = use.touched_size();
  if (4 * size > 3 * use.size) return packing;
  for (const auto& [call, touches] : tally.first_touches) {
    std::set<uint64_t> fetched;
    for (const auto& [object, offset] : touches) {
      uint64_t place = object.value() / use.size * size;
      for (const StructUse::Member& member : use.members) {
        if (member.accesses > 0 && member.offset < offset)
          place += std::min(member.size, offset - member.offset);
      }
      if (!fetched.insert(place / kLineSize).second)
        packing.spared_lines[call].insert(line_holding(object + offset));
    }
  }
  return packing;
}

std::vector<Packing> StructUsage::largest() const {
  constexpr size_t kMostStructs = 6;
  std::vector<Packing> all;
  for (const auto& [name, tally] : tallies_) {
    if (!tally.cycles.empty()) all.push_back(packed(tally));
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const Packing& each) { return each.use.cycles; });
  all.resize(std::min(all.size(), kMostStructs));
  return all;
}

}  // namespace microflow
