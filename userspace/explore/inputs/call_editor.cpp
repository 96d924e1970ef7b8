#include "explore/inputs/call_editor.h"

#include <algorithm>

namespace microflow {

std::optional<uint8_t> CallEditor::byte_at(Address address) {
  for (auto buffer = call_.buffers.rbegin(); buffer != call_.buffers.rend(); ++buffer) {
    if (buffer->range().contains(address)) return buffer->at_entry[address - buffer->address];
  }
  const auto own = std::ranges::find(call_.pages, address.page(), &Page::address);
  const auto page = own != call_.pages.end() ? *own : program_.page_at(address.page());
  return page ? std::optional((*page->bytes)[address.page_offset()]) : std::nullopt;
}

uint64_t CallEditor::cover(AddressRange range) {
  const auto holds_it = [&](const Buffer& each) { return each.range().intersect(range) == range; };
  if (std::ranges::any_of(call_.buffers, holds_it)) return range.size();
  Buffer buffer{0, range.start};
  for (const Buffer& each : call_.buffers) buffer.slot = std::max(buffer.slot, each.slot + 1);
  while (buffer.at_entry.size() < range.size()) {
    const auto byte = byte_at(buffer.range().end);
    if (!byte) break;
    buffer.at_entry.push_back(*byte);
  }
  const uint64_t size = buffer.at_entry.size();
  if (size > 0) call_.buffers.push_back(std::move(buffer));
  return size;
}

std::optional<Variable> CallEditor::locate(ValueLocation location, uint64_t size) {
  if (location.parameter == nullptr) return Variable{.where = location.position};
  for (const auto& [place, where, piece_size] : location.parameter->pieces) {
    if (location.position >= piece_size) {
      location.position -= piece_size;
      continue;
    }
    if (place == Place::kStack) {
      const Address start = call_.registers.stack_pointer() + where;
      cover({start, start + std::min(piece_size, kLargestBuffer)});
      return Variable{.where = (start + location.position).value()};
    }
    const bool is_seen = place == Place::kRegister
                             ? (program_.function.unseen_registers >> where & 1) == 0
                             : place == Place::kVector && call_.vector_registers;
    if (!is_seen || location.position + size > kWord) break;
    return Variable{
        .place = place, .where = where, .offset = static_cast<uint8_t>(location.position)};
  }
  return std::nullopt;
}

std::optional<uint64_t> CallEditor::value_at(const Variable& at, uint64_t size) {
  if (at.place != Place::kStack) {
    const uint64_t reg = at.place == Place::kRegister ? call_.registers.general.at(at.where)
                                                      : call_.vector_registers->xmm.at(at.where)[0];
    return reg >> 8 * at.offset & ones(8 * size);
  }
  uint64_t value = 0;
  for (uint64_t index = 0; index < size; ++index) {
    const auto byte = byte_at(Address(at.where + index));
    if (!byte) return std::nullopt;
    value |= uint64_t{*byte} << 8 * index;
  }
  return value;
}

void CallEditor::set_pointer(const Variable& at, uint64_t value) {
  if (at.place == Place::kRegister) call_.registers.general.at(at.where) = value;
  if (at.place == Place::kStack) write_to_buffers(call_, Address(at.where), bytes_of(value));
}

bool CallEditor::claim(const Variable& at, uint64_t size) {
  bool is_free = true;
  const uint64_t first = at.place == Place::kStack ? at.where : at.where * kWord + at.offset;
  for (uint64_t index = 0; index < size; ++index)
    is_free &= !claimed_.contains({at.place, first + index});
  for (uint64_t index = 0; is_free && index < size; ++index)
    claimed_.emplace(at.place, first + index);
  return is_free;
}

}  // namespace microflow
