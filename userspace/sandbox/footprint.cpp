#include "sandbox/footprint.h"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace microflow {
namespace {

// A mask of lines for each page.
using LineSet = std::map<Address, LineMask>;

void add_lines(LineSet& lines, AddressRange range) {
  for (Address page = range.start.page(); page < range.end; page = page + kPageSize) {
    lines[page] |= lines_of(range.intersect(page_range(page)));
  }
}

bool has_line(const LineSet& lines, Address line) {
  const auto page = lines.find(line.page());
  return page != lines.end() && (page->second >> line.page_offset() / kLineSize & 1) != 0;
}

bool overlaps_any(const std::vector<AddressRange>& ranges, AddressRange range) {
  return std::ranges::any_of(ranges, [&](AddressRange each) { return each.overlaps(range); });
}

// Follows values from the source through registers and memory, by whole registers and words.
LineSet lines_behind(const LineSource& source, const Trace& trace, Address stack_pointer) {
  LineSet lines;
  RegisterMask derived = source.registers;
  std::unordered_set<uint64_t> derived_words;
  for (const AddressRange range : source.stack) {
    for (Address at = range.start; at < range.end; at = at + kWord)
      derived_words.insert((stack_pointer + at.value()).value() / kWord);
  }
  trace.for_each_step([&](const TraceStep& step) {
    const TracedInstruction& traced = step.traced;
    const auto is_derived = [&](std::optional<Register> reg) {
      return reg && (derived & mask_of(*reg)) != 0;
    };
    // Address registers do not pass their origin on to the result. An index, for example, only
    // chooses among lines that belong to something else.
    const RegisterMask values = traced.instruction.reads & ~traced.registers;
    bool result = (derived & values) != 0;
    for (const Access& access : step.accesses) {
      const MemoryOperand& operand = traced.operands[access.operand];
      const bool is_behind = is_derived(operand.base) ||
                             (operand.scale == 1 && is_derived(operand.index)) ||
                             overlaps_any(source.data, access.range);
      const uint64_t word = access.range.start.value() / kWord;
      if (is_behind) add_lines(lines, access.range);
      if (access.reads) result |= is_behind || derived_words.contains(word);
      if (access.writes && result) derived_words.insert(word);
      if (access.writes && !result) derived_words.erase(word);
    }
    if (traced.instruction.loads_address)
      result |= overlaps_any(source.data, {Address(*traced.instruction.loads_address),
                                           Address(*traced.instruction.loads_address + 1)});
    const RegisterMask written = traced.instruction.writes & ~mask_of(kRsp) &
                                 (traced.is_repeated ? ~traced.registers : 0xffff);
    derived = result ? derived | written : derived & ~written;
  });
  return lines;
}

// Picks the line of the page that is farthest from those in use, so that loading it does not
// prefetch them.
Address spare_line(Address page, LineMask used) {
  LineMask near = used;
  for (LineMask wider = near; ~wider != 0; wider |= wider << 1 | wider >> 1) near = wider;
  return page + (~near != 0 ? std::countr_one(near) : 0) * kLineSize;
}

void note_first_readers(const Trace& trace, std::vector<Line>& lines) {
  std::unordered_map<uint64_t, Line*> unread;
  for (Line& line : lines) {
    if (!line.is_code) unread[line.address.value() / kLineSize] = &line;
  }
  if (unread.empty()) return;
  trace.for_each_step([&](const TraceStep& step) {
    for (const Access& access : step.accesses) {
      const auto line = unread.extract(access.range.start.value() / kLineSize);
      if (!line || !access.reads) continue;
      line.mapped()->read_at = Address(step.traced.instruction.address);
      line.mapped()->sampled_at = Address(step.traced.instruction.next());
    }
  });
}

}  // namespace

Footprint footprint_of(const Trace& trace, const CheckedCall& call,
                       const std::vector<LineSource>& sources) {
  const Address top(call.input.registers[kRsp]);
  Footprint footprint{.frame = {top, top + kWord},
                      .instruction_count = trace.instruction_count,
                      .is_whole = trace.is_whole};
  LineSet data;
  LineSet read;
  std::array<Access, 64> recent{};
  for (const Access& access : trace.accesses) {
    if (access.range.start < top + kWord && call.own_stack.contains(access.range.start)) {
      footprint.frame.start = std::min(footprint.frame.start, access.range.start);
      continue;
    }
    // Loops touch the same lines again and again.
    const uint64_t line = access.range.start.value() / kLineSize;
    Access& seen = recent.at(line % recent.size());
    const bool is_one_line = (access.range.end - 1).value() / kLineSize == line;
    if (is_one_line && seen.range.start.value() / kLineSize == line &&
        (seen.reads || !access.reads))
      continue;
    if (access.range.empty() || access.range.size() > kMaxPagesPerCall * kPageSize ||
        access.range.end.value() > runner::kUserSpaceEnd)
      continue;
    seen = access;
    add_lines(data, access.range);
    if (access.reads) add_lines(read, access.range);
  }
  LineSet code;
  std::array<const Block*, 64> recent_blocks{};
  for (const Block* block : trace.blocks) {
    if (std::exchange(recent_blocks.at(block->front().instruction.address % recent_blocks.size()),
                      block) == block)
      continue;
    add_lines(code, {Address(block->front().instruction.address),
                     Address(block->back().instruction.next())});
  }

  LineSet frame_lines;
  add_lines(frame_lines, footprint.frame);
  // A prefetch may name any address, and a call's own mappings are gone when it returns.
  std::erase_if(data, [&](const auto& each) {
    const auto page =
        std::ranges::lower_bound(call.pages, each.first, {},
                                 [](const NeededPage& needed) { return needed.fetched.address; });
    if (page == call.pages.end() || page->fetched.address != each.first) return true;
    const LineMask own = frame_lines[each.first];
    footprint.reads_what_it_changes |= (page->changed & read[each.first] & ~own) != 0;
    return false;
  });
  std::vector<LineSet> behind;
  for (const LineSource& source : sources) {
    behind.push_back(lines_behind(source, trace, top));
    for (const AddressRange range : source.code) add_lines(behind.back(), range);
  }
  for (const LineSet* lines : {&data, &code}) {
    for (const auto& [page, used] : *lines) {
      footprint.tlb_lines.push_back(spare_line(page, used));
      for (LineMask rest = used; rest != 0; rest &= rest - 1) {
        Line& line = footprint.lines.emplace_back(
            Line{page + std::countr_zero(rest) * kLineSize, lines == &code});
        for (size_t index = 0; index < behind.size(); ++index) {
          if (has_line(behind[index], line.address)) line.source = static_cast<int8_t>(index);
        }
      }
    }
  }
  note_first_readers(trace, footprint.lines);
  return footprint;
}

void relate_to_recorded(Footprint& footprint, const Footprint& recorded,
                        const std::map<Address, Address>& converted) {
  footprint.recorded_lines = std::make_shared<const std::vector<Line>>(recorded.lines);
  std::map<Address, const Line*> known;
  for (const Line& line : recorded.lines) known[line.address] = &line;
  for (Line& line : footprint.lines) {
    const auto source = converted.find(line.address);
    line.is_converted = source != converted.end();
    const auto same = known.find(line.is_converted ? source->second : line.address);
    if (line.is_code || same == known.end()) continue;
    // A converted line may hold what several lines held, and so serve more calls than any of them.
    if (!line.is_converted) line.popularity = same->second->popularity;
    line.stall = same->second->stall;
  }
}

void count_popularity(const std::vector<Footprint*>& footprints) {
  std::unordered_map<uint64_t, uint32_t> counts;
  for (const Footprint* footprint : footprints) {
    for (const Line& line : footprint->lines) ++counts[line.address.value()];
  }
  for (Footprint* footprint : footprints) {
    for (Line& line : footprint->lines) line.popularity = counts[line.address.value()];
  }
}

}  // namespace microflow
