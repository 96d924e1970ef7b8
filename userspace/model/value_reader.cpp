#include "model/value_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "model/argument_places.h"

namespace microflow {
namespace {

using Kind = Value::Kind;
using Uint128 = unsigned __int128;

constexpr uint64_t kLongestCopy = 4096;
// Types share their parts, so a small signature can describe a huge value.
constexpr size_t kMaxValues = 20000;
constexpr int kMaxDepth = 32;

constexpr const char* kNotCaptured = "not captured";

Value missing(std::string reason) { return {.text = std::move(reason)}; }
Value address_value(uint64_t value) {
  return {.kind = Kind::kAddress, .text = Address(value).hex()};
}

template <typename Number>
Value number_value(Kind kind, Number number) {
  return {.kind = kind, .text = fmt::format("{}", number), .number = static_cast<double>(number)};
}

// Where a value is: at an offset in a parameter's pieces, or else at an address.
struct Site {
  const Parameter* parameter = nullptr;
  uint64_t position = 0;

  Site operator+(uint64_t bytes) const { return {parameter, position + bytes}; }
};

class Reader {
 public:
  Reader(const Function& function, const Call& call, bool at_exit)
      : function_(function),
        signature_(function.signature.value()),
        call_(call),
        at_exit_(at_exit) {}

  Value read(const Parameter& parameter) {
    if (parameter.pieces.empty())
      return missing(at_exit_ ? "optimised out, or in an unknown place" : "optimised out");
    if (!parameter.is_indirect) return read({&parameter}, parameter.type, 0, 0);
    // An optimiser may not bother to return the result's address.
    if (at_exit_) return read_behind(call_.registers.general[kRdi], parameter.type, 0);
    const auto address = bits({&parameter}, kWord);
    return address ? read_behind(static_cast<uint64_t>(*address), parameter.type, 0)
                   : missing(why_);
  }

 private:
  std::optional<uint8_t> memory_byte(Address address) {
    for (const Buffer& buffer : call_.buffers) {
      const Bytes* bytes = !at_exit_        ? &buffer.at_entry
                           : buffer.at_exit ? &*buffer.at_exit
                                            : nullptr;
      if (bytes != nullptr && address - buffer.address < bytes->size())
        return (*bytes)[address - buffer.address];
    }
    why_ = kNotCaptured;
    return std::nullopt;
  }

  std::optional<uint8_t> piece_byte(const Piece& piece, uint64_t offset) {
    const auto byte_of = [&](uint64_t word) {
      return static_cast<uint8_t>(word >> offset % kWord * 8);
    };
    why_ = "optimised out";
    switch (piece.place) {
      case Place::kStack:
        return memory_byte(call_.registers.stack_pointer() + piece.where + offset);
      case Place::kConstant: return byte_of(piece.where);
      case Place::kRegister:
        if (at_exit_) return byte_of(call_.returned.at(piece.where == kRax ? 0 : 1));
        why_ = "overwritten before the probe";
        if ((function_.unseen_registers >> piece.where & 1) != 0) return std::nullopt;
        return byte_of(call_.registers.general.at(piece.where));
      case Place::kVector:
        why_ = at_exit_                  ? "in an SSE register"
               : !call_.vector_registers ? "in an SSE register; needs --capture hold"
                                         : "overwritten before the probe";
        if (at_exit_ || !call_.vector_registers || offset >= 2 * kWord ||
            (function_.unseen_vectors >> piece.where & 1) != 0) {
          return std::nullopt;
        }
        return byte_of(call_.vector_registers->xmm.at(piece.where).at(offset / kWord));
      default: return std::nullopt;
    }
  }

  std::optional<uint8_t> byte(const Site& site) {
    if (site.parameter == nullptr) return memory_byte(Address(site.position));
    uint64_t offset = site.position;
    for (const Piece& piece : site.parameter->pieces) {
      if (offset < piece.size) return piece_byte(piece, offset);
      offset -= piece.size;
    }
    why_ = "optimised out";
    return std::nullopt;
  }

  std::optional<Uint128> bits(const Site& site, uint64_t size) {
    Uint128 value = 0;
    for (uint64_t index = 0; index < std::min<uint64_t>(size, sizeof value); ++index) {
      const auto next = byte(site + index);
      if (!next) return std::nullopt;
      value |= Uint128{*next} << index * 8;
    }
    return value;
  }

  Value read_integer(const Site& site, const Type& type, uint64_t first_bit, uint64_t width) {
    if (width == 0) width = type.size * 8;
    if (width == 0 || width > 128 || first_bit + width > 128) return missing("of an unknown size");
    const auto raw = bits(site, (first_bit + width + 7) / 8);
    if (!raw) return missing(why_);
    const Uint128 top = *raw >> first_bit << (128 - width);
    const TypeKind kind =
        type.kind == TypeKind::kEnum ? signature_.type(type.target).kind : type.kind;
    Value value = kind == TypeKind::kSigned || kind == TypeKind::kChar
                      ? number_value(Kind::kInteger, static_cast<__int128>(top) >> (128 - width))
                      : number_value(Kind::kInteger, top >> (128 - width));
    if (type.kind == TypeKind::kChar) value.kind = Kind::kChar;
    if (type.kind == TypeKind::kBool && value.number <= 1) value.kind = Kind::kBool;
    for (const auto& [name, constant] : type.enumerators) {
      // Compare only the type's width, since a constant may have been sign-extended or
      // zero-extended from it.
      const uint64_t size = std::clamp<uint64_t>(type.size, 1, kWord);
      const auto stored = static_cast<uint64_t>(
          value.number < 0 ? static_cast<Uint128>(static_cast<__int128>(top) >> (128 - width))
                           : top >> (128 - width));
      if (((stored ^ static_cast<uint64_t>(constant)) << (64 - size * 8)) == 0)
        return {.kind = Kind::kName, .text = name, .number = value.number};
    }
    return value;
  }

  Value read_float(const Site& site, const Type& type) {
    constexpr uint64_t kExtendedSize = 10;
    const bool is_extended = type.name == "long double";
    if (type.size != sizeof(float) && type.size != sizeof(double) && !is_extended)
      return missing("a " + type.name);
    const auto raw = bits(site, is_extended ? kExtendedSize : type.size);
    if (!raw) return missing(why_);
    if (is_extended)
      return number_value(Kind::kFloat, load<long double>(bytes_of(*raw)).value_or(0));
    if (type.size == sizeof(float))
      return number_value(Kind::kFloat, load<float>(bytes_of(*raw)).value_or(0));
    return number_value(Kind::kFloat, load<double>(bytes_of(*raw)).value_or(0));
  }

  // Up to `count` bytes; or, if it `ends_at_zero`, to the first zero among them.
  Value read_text(const Site& site, std::optional<uint64_t> count, bool ends_at_zero) {
    Value value{.kind = Kind::kText, .length = count, .is_whole = false};
    for (uint64_t index = 0; index < std::min(count.value_or(kLongestCopy), kLongestCopy);
         ++index) {
      const auto next = byte(site + index);
      if (!next && index == 0) return {.text = why_, .length = ends_at_zero ? std::nullopt : count};
      if (next == 0 && ends_at_zero) value.length = index;
      if (!next || value.length == index) break;
      value.text += static_cast<char>(*next);
    }
    value.is_whole = value.length == value.text.size();
    return value;
  }

  Value read_list(const Site& site, TypeId element, uint64_t count, int depth) {
    const uint64_t size = signature_.type(element).size;
    Value value{.kind = Kind::kList, .length = count};
    for (uint64_t index = 0; index < count && size > 0 && values_read_ < kMaxValues; ++index) {
      const Site next = site + index * size;
      if (site.parameter == nullptr && !byte(next + (size - 1))) break;
      value.parts.push_back(read(next, element, depth + 1, 1));
    }
    if (value.parts.empty() && count > 0) return {.text = kNotCaptured, .length = count};
    value.is_whole = value.parts.size() == count;
    return value;
  }

  Value read_sequence(const Site& site, const Type& type, int depth) {
    const auto& [data_offset, count_offset, end_offset] = type.sequence;
    const auto data = bits(site + data_offset, kWord);
    const auto extent = count_offset || end_offset
                            ? bits(site + count_offset.value_or(end_offset.value_or(0)), kWord)
                            : type.count;
    if (!data || !extent) return missing(why_);
    const uint64_t size = std::max<uint64_t>(signature_.type(type.target).size, 1);
    if (end_offset && *extent < *data) return missing("not a valid " + type.name);
    const auto count =
        end_offset ? static_cast<uint64_t>(*extent - *data) / size : static_cast<uint64_t>(*extent);
    const Site elements{nullptr, static_cast<uint64_t>(*data)};
    return signature_.is_text(type) ? read_text(elements, count, false)
                                    : read_list(elements, type.target, count, depth);
  }

  std::optional<uint64_t> word(const Site& site) {
    const auto raw = bits(site, kWord);
    return raw ? std::optional(static_cast<uint64_t>(*raw)) : std::nullopt;
  }

  // The unsigned value of a tag or a length.
  std::optional<uint64_t> field_bits(const Site& site, const Member& field) {
    const uint64_t width = std::min<uint64_t>(
        field.bit_size != 0 ? field.bit_size : 8 * signature_.type(field.type).size, 64);
    const auto raw = bits(site + field.offset(), (field.bit_offset % 8 + width + 7) / 8);
    if (!raw) return std::nullopt;
    return static_cast<uint64_t>(*raw >> field.bit_offset % 8 & ((Uint128{1} << width) - 1));
  }

  Value read_choice(const Site& site, const Type& type, int depth, int distance) {
    const auto tag = field_bits(site, type.members.front());
    if (!tag) return missing(why_);
    const size_t index =
        1 + (std::ranges::find(type.enumerators, static_cast<int64_t>(*tag), &Enumerator::value) -
             type.enumerators.begin());
    if (index >= type.members.size()) return missing("not a valid " + type.name);
    const Member& chosen = type.members[index];
    if (chosen.type == Signature::kVoid)
      return {.kind = Kind::kName, .text = chosen.name, .number = static_cast<double>(index)};
    Value value = read(site + chosen.offset(), chosen.type, depth + 1, distance);
    if (chosen.name.empty()) return value;
    value.name = chosen.name;
    return {.kind = Kind::kRecord, .parts = {std::move(value)}};
  }

  Value read_tuple(const Site& site, const Type& type, int depth, int distance) {
    Value tuple{.kind = Kind::kList};
    for (const Member& member : type.members)
      tuple.parts.push_back(read(site + member.offset(), member.type, depth + 1, distance));
    return tuple;
  }

  Value read_inline_text(const Site& site, const Type& type) {
    const auto length = field_bits(site, type.members.front());
    return length ? read_text(site + type.sequence.data_offset, length, false) : missing(why_);
  }

  // In a tree, this is the next in order.
  std::optional<uint64_t> node_after(uint64_t node, const NodeLayout& layout) {
    const auto link = [&](uint64_t from, uint64_t offset) {
      return word({nullptr, from + offset});
    };
    auto next = link(node, layout.next);
    if (!layout.is_tree || !next) return next;
    const bool descends = *next != 0;
    if (descends) node = *next;
    for (int step = 0; step < 2 * kMaxDepth; ++step, node = *next) {
      next = link(node, descends ? layout.left : layout.parent);
      const auto left = descends || !next ? next : link(*next, layout.left);
      if (!left) break;
      if (descends ? *left == 0 : *left == node) return descends ? node : *next;
    }
    return std::nullopt;
  }

  Value read_nodes(const Site& site, const Type& type, int depth) {
    const auto count = word(site + type.sequence.count_offset.value_or(0));
    if (!count) return missing(why_);
    Value list{.kind = Kind::kList, .length = count};
    auto node =
        type.target != Signature::kVoid ? word(site + type.sequence.data_offset) : std::nullopt;
    for (; node && list.parts.size() < *count && values_read_ < kMaxValues;
         node = node_after(*node, type.node)) {
      const Site element{nullptr, *node + type.node.value};
      if (!byte(element + (signature_.type(type.target).size - 1))) break;
      list.parts.push_back(read(element, type.target, depth + 1, 1));
    }
    list.is_whole = list.parts.size() == *count;
    return list;
  }

  // An iterator has its element, the start and end of its block, and its place in the list of
  // blocks.
  Value read_deque(const Site& site, const Type& type, int depth) {
    std::array<std::array<uint64_t, 4>, 2> ends{};
    for (size_t index = 0; index < 8; ++index) {
      const uint64_t start =
          index < 4 ? type.sequence.data_offset : type.sequence.end_offset.value_or(0);
      const auto value = word(site + start + index % 4 * kWord);
      if (!value) return missing(why_);
      ends.at(index / 4).at(index % 4) = *value;
    }
    const auto& [first, last] = ends;
    const uint64_t size = std::max<uint64_t>(signature_.type(type.target).size, 1);
    const uint64_t count = ((last[3] - first[3]) / kWord * (first[2] - first[1]) +
                            (last[0] - last[1]) - (first[0] - first[1])) /
                           size;
    Value list = read_list({nullptr, first[0]}, type.target,
                           std::min(count, (first[2] - first[0]) / size), depth);
    list.length = count;
    list.is_whole = list.parts.size() == count;
    return list;
  }

  Value read_behind(uint64_t address, TypeId target, int depth) {
    const Type& type = signature_.type(target);
    if (type.size > 0 && !byte({nullptr, address}))
      return missing("unreadable at " + Address(address).hex());
    return read({nullptr, address}, target, depth + 1, 1);
  }

  // `distance` is 0 for a pointer in an argument itself, which BPF always tries to follow.
  Value read_pointer(const Site& site, const Type& type, int depth, int distance) {
    const auto raw = bits(site, kWord);
    if (!raw) return missing(why_);
    const auto address = static_cast<uint64_t>(*raw);
    const TypeKind kind = signature_.type(type.target).kind;
    const bool is_reference = type.kind == TypeKind::kReference && kind != TypeKind::kOpaque;
    const bool is_followed = is_reference || kind == TypeKind::kChar || kind == TypeKind::kStruct ||
                             kind == TypeKind::kSequence;
    // What a result points to was not copied, except by chance.
    if (address == 0 || !is_followed || at_exit_ || (distance > 0 && !byte({nullptr, address})))
      return address_value(address);
    if (is_reference) return read_behind(address, type.target, depth);
    Value value = kind == TypeKind::kChar && byte({nullptr, address})
                      ? read_text({nullptr, address}, std::nullopt, true)
                      : read_behind(address, type.target, depth);
    if (value.kind != Kind::kMissing) value.address = Address(address);
    return value;
  }

  Value read_record(const Site& site, const Type& type, int depth, int distance) {
    Value record{.kind = Kind::kRecord};
    for (const Member& member : type.members) {
      if (values_read_ >= kMaxValues) return missing("too large to show");
      const Site inner = site + member.offset();
      Value value = member.bit_size != 0 ? read_integer(inner, signature_.type(member.type),
                                                        member.bit_offset % 8, member.bit_size)
                                         : read(inner, member.type, depth + 1, distance);
      ++values_read_;
      if (member.name.empty() && value.kind == Kind::kRecord) {
        std::ranges::move(value.parts, std::back_inserter(record.parts));
      } else {
        value.name = member.name.empty() ? signature_.type(member.type).name : member.name;
        record.parts.push_back(std::move(value));
      }
    }
    // A member may have the name of one in a base class.
    std::map<std::string, int> uses;
    for (Value& part : record.parts) {
      if (const int use = ++uses[part.name]; use > 1) part.name += fmt::format("#{}", use);
    }
    return record;
  }

  Value read(const Site& site, TypeId id, int depth, int distance) {
    const Type& type = signature_.shown(id);
    if (++values_read_ > kMaxValues || depth > kMaxDepth) return missing("too large to show");
    switch (type.kind) {
      case TypeKind::kOpaque: return missing("a " + type.name);
      case TypeKind::kFloat: return read_float(site, type);
      case TypeKind::kPointer:
      case TypeKind::kReference: return read_pointer(site, type, depth, distance);
      case TypeKind::kStruct: return read_record(site, type, depth, distance);
      case TypeKind::kSequence: return read_sequence(site, type, depth);
      case TypeKind::kTuple: return read_tuple(site, type, depth, distance);
      case TypeKind::kChoice: return read_choice(site, type, depth, distance);
      case TypeKind::kInlineText: return read_inline_text(site, type);
      case TypeKind::kNodes: return read_nodes(site, type, depth);
      case TypeKind::kDeque: return read_deque(site, type, depth);
      case TypeKind::kArray:
        return signature_.is_text(type) ? read_text(site, type.count, true)
                                        : read_list(site, type.target, type.count, depth);
      default: return read_integer(site, type, 0, 0);
    }
  }

  const Function& function_;
  const Signature& signature_;
  const Call& call_;
  bool at_exit_;
  const char* why_ = kNotCaptured;  // why the last byte that was asked for is missing
  size_t values_read_ = 0;
};

// Without a type, a register is an address if the call read through it, or if it lies where Linux
// puts programs, heaps and stacks.
Value untyped_value(uint64_t value, const Call& call) {
  constexpr AddressRange kUsualAddresses{Address(0x5500'0000'0000), Address(0x8000'0000'0000)};
  const Address address(value);
  const auto holds_it = [&](const Buffer& buffer) { return buffer.range().contains(address); };
  if (kUsualAddresses.contains(address) || std::ranges::any_of(call.buffers, holds_it))
    return address_value(value);
  return number_value(Kind::kInteger, static_cast<int64_t>(value));
}

}  // namespace

std::vector<Value> read_arguments(const Function& function, const Call& call) {
  std::vector<Value> values;
  if (function.signature) {
    for (const Parameter& parameter : function.signature->parameters) {
      values.push_back(Reader(function, call, false).read(parameter));
      values.back().name = parameter.name;
    }
    return values;
  }
  for (const Parameter& parameter : parameters_of(function)) {
    const auto reg = static_cast<Register>(parameter.pieces.front().where);
    if ((function.unseen_registers & mask_of(reg)) != 0) continue;
    values.push_back(untyped_value(call.registers.general[reg], call));
    values.back().name = parameter.name;
  }
  return values;
}

std::optional<Value> read_result(const Function& function, const Call& call) {
  if (function.signature) {
    if (function.signature->result.type == Signature::kVoid) return std::nullopt;
    return Reader(function, call, true).read(function.signature->result);
  }
  if (function.region || (can_be_timed(call.verdict.status) && !call.verdict.compared_return))
    return std::nullopt;
  return untyped_value(call.returned[0], call);
}

}  // namespace microflow
