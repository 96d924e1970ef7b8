#include "binary/dwarf/entry_location.h"

#include <algorithm>
#include <span>

namespace microflow {
namespace {

using Expression = std::span<const Dwarf_Op>;

constexpr uint64_t kDwarfRsp = 7;
constexpr uint64_t kDwarfXmm0 = 17;

// Accepts only registers that can carry an argument. Any other register holds a copy that the
// function makes later.
std::optional<Piece> register_piece(uint64_t number, uint64_t size) {
  static constexpr std::array kInDwarfOrder = {kRax, kRdx, kRcx, kRbx, kRsi,
                                               kRdi, kRbp, kRsp, kR8,  kR9};
  if (number - kDwarfXmm0 < 8) return Piece{Place::kVector, number - kDwarfXmm0, size};
  if (number >= kInDwarfOrder.size() || size > kWord ||
      std::ranges::count(kArgumentRegisters, kInDwarfOrder.at(number)) == 0) {
    return std::nullopt;
  }
  return Piece{Place::kRegister, kInDwarfOrder.at(number), size};
}

std::optional<uint64_t> constant_of(const Dwarf_Op& op) {
  if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) return op.atom - DW_OP_lit0;
  if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) return op.number;
  return std::nullopt;
}

class LocationReader {
 public:
  LocationReader(const Die& function, Dwarf_Attribute attribute) : attribute_(attribute) {
    auto base = function.attribute(DW_AT_frame_base);
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    is_frame_base_cfa_ = base && dwarf_getlocation(&*base, &ops, &count) == 0 && count == 1 &&
                         ops->atom == DW_OP_call_frame_cfa;
  }

  std::optional<EntryLocation> read(Expression ops, uint64_t size) {
    if (ops.size() == 1 && ops[0].atom >= DW_OP_breg0 && ops[0].atom <= DW_OP_breg31 &&
        ops[0].number == 0) {
      const auto address = register_piece(ops[0].atom - DW_OP_breg0, kWord);
      if (address) return EntryLocation{{*address}, true};
    }
    EntryLocation location;
    while (!ops.empty()) {
      const size_t length = std::ranges::find(ops, DW_OP_piece, &Dwarf_Op::atom) - ops.begin();
      const uint64_t piece_size = length < ops.size() ? ops[length].number : size;
      location.pieces.push_back(
          piece(ops.first(length), piece_size).value_or(Piece{Place::kNowhere, 0, piece_size}));
      ops = ops.subspan(std::min(length + 1, ops.size()));
    }
    const auto is_somewhere = [](const Piece& each) { return each.place != Place::kNowhere; };
    if (std::ranges::none_of(location.pieces, is_somewhere)) return std::nullopt;
    return location;
  }

 private:
  std::optional<Piece> piece(Expression ops, uint64_t size) {
    if (ops.empty()) return std::nullopt;
    const Dwarf_Op& op = ops[0];
    if (ops.size() == 2 && ops[1].atom == DW_OP_stack_value) {
      const auto constant = constant_of(op);
      if (constant && size <= kWord) return Piece{Place::kConstant, *constant, size};
      return entry_value(op, size);
    }
    if (ops.size() != 1) return std::nullopt;
    if (op.atom >= DW_OP_reg0 && op.atom <= DW_OP_reg31)
      return register_piece(op.atom - DW_OP_reg0, size);
    if (op.atom == DW_OP_regx) return register_piece(op.number, size);
    const auto offset = static_cast<int64_t>(op.number);
    if (op.atom == DW_OP_fbreg && is_frame_base_cfa_ && offset >= 0) {
      return Piece{Place::kStack, kWord + offset, size};
    }
    if (op.atom == DW_OP_breg0 + kDwarfRsp && is_list() && offset >= int64_t{kWord}) {
      return Piece{Place::kStack, op.number, size};
    }
    return std::nullopt;
  }

  std::optional<Piece> entry_value(const Dwarf_Op& op, uint64_t size) {
    Dwarf_Attribute inner;
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    if ((op.atom != DW_OP_entry_value && op.atom != DW_OP_GNU_entry_value) ||
        dwarf_getlocation_attr(&attribute_, &op, &inner) != 0 ||
        dwarf_getlocation(&inner, &ops, &count) != 0 || count != 1) {
      return std::nullopt;
    }
    return piece({ops, count}, size);
  }

  // Only a location list is reliable at the entry. A single expression may assume that the prologue
  // has already moved rsp.
  bool is_list() const {
    return attribute_.form == DW_FORM_sec_offset || attribute_.form == DW_FORM_loclistx;
  }

  Dwarf_Attribute attribute_;
  bool is_frame_base_cfa_ = false;
};

}  // namespace

std::optional<EntryLocation> entry_location(const Die& function, const Die& parameter,
                                            uint64_t entry, uint64_t size) {
  if (const auto constant = parameter.number(DW_AT_const_value); constant && size <= kWord) {
    return EntryLocation{{{Place::kConstant, *constant, size}}};
  }
  auto attribute = parameter.attribute(DW_AT_location);
  if (!attribute) return std::nullopt;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  // Use the first range that covers or starts at the entry, even if it is empty. Later ranges
  // describe the parameter after assignments to it.
  for (ptrdiff_t next = 0;
       (next = dwarf_getlocations(&*attribute, next, &base, &start, &end, &ops, &count)) > 0;) {
    if (start == entry || (start < entry && entry < end)) {
      return LocationReader(function, *attribute).read({ops, count}, size);
    }
  }
  return std::nullopt;
}

}  // namespace microflow
