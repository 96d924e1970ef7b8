#include "model/argument_places.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace microflow {
namespace {

void mark_value_bits(const Signature& signature, TypeId id, uint64_t bit, uint64_t width,
                     ReturnRegisters& mask) {
  const Type& type = signature.type(id);
  if (type.kind == TypeKind::kStruct) {
    for (const Member& member : type.members) {
      mark_value_bits(signature, member.type, bit + member.bit_offset, member.bit_size, mask);
    }
    return;
  }
  const uint64_t end = std::min<uint64_t>(bit + (width != 0 ? width : type.size * 8), 128);
  for (; bit < end; ++bit) mask.at(bit / 64) |= uint64_t{1} << bit % 64;
}

bool has_union(const Signature& signature, const Type& type) {
  // A Rust enum has only its cases.
  if (type.members.empty() && signature.type(type.shown_as).kind == TypeKind::kChoice) return true;
  uint64_t end = 0;
  for (const Member& member : type.members) {
    const Type& inner = signature.type(member.type);
    if (inner.kind == TypeKind::kStruct && inner.members.empty() &&
        inner.shown_as == Signature::kVoid)
      continue;
    if (member.bit_offset < end || has_union(signature, inner)) return true;
    end = member.bit_offset + std::max<uint64_t>(member.bit_size, 1);
  }
  return false;
}

}  // namespace

std::vector<Parameter> parameters_of(const Function& function) {
  if (function.signature) return function.signature->parameters;
  std::vector<Parameter> parameters;
  const auto add = [&](std::string name, Register reg) {
    parameters.push_back({std::move(name), Signature::kVoid, {{Place::kRegister, reg, kWord}}});
  };
  if (!function.region) {
    for (const Register reg : kArgumentRegisters) add(fmt::format("arg{}", parameters.size()), reg);
    return parameters;
  }
  for (uint8_t reg = 0; reg < kRegisterCount; ++reg) {
    if ((function.region->inputs >> reg & 1) != 0)
      add(kRegisterNames.at(reg), static_cast<Register>(reg));
  }
  return parameters;
}

std::vector<Piece> argument_pieces(const Signature& signature, Place place) {
  std::vector<Piece> pieces;
  for (const Parameter& parameter : signature.parameters) {
    for (const Piece& piece : parameter.pieces) {
      if (piece.place == place) pieces.push_back(piece);
    }
  }
  return pieces;
}

RegisterMask argument_registers(const Signature& signature) {
  RegisterMask mask = signature.result.is_indirect ? mask_of(kRdi) : 0;
  for (const Piece& piece : argument_pieces(signature, Place::kRegister))
    mask |= mask_of(static_cast<Register>(piece.where));
  return mask;
}

uint64_t stack_arguments_end(const Signature& signature) {
  uint64_t end = 0;
  for (const Piece& piece : argument_pieces(signature, Place::kStack))
    end = std::max(end, piece.where + piece.size);
  return end;
}

std::optional<ReturnRegisters> return_mask_of(const Signature& signature) {
  const Parameter& result = signature.result;
  if (result.is_indirect)
    return ReturnRegisters{
        std::ranges::count(result.pieces, Place::kRegister, &Piece::place) > 0 ? ~uint64_t{0} : 0,
        0};
  if (result.type != Signature::kVoid && result.pieces.empty()) return std::nullopt;
  // A union, as in an empty std::optional, can leave bits undefined, and we cannot tell which.
  if (has_union(signature, signature.type(result.type))) return std::nullopt;
  // Rust gives each of two small members a register of its own.
  if (result.pieces.size() > 1 && result.pieces.front().size != kWord) return std::nullopt;
  ReturnRegisters in_value{};
  mark_value_bits(signature, result.type, 0, 0, in_value);
  ReturnRegisters mask{};
  for (size_t word = 0; word < std::min(result.pieces.size(), in_value.size()); ++word) {
    const Piece& piece = result.pieces[word];
    if (piece.place == Place::kRegister) mask.at(piece.where == kRax ? 0 : 1) = in_value.at(word);
  }
  return mask;
}

std::optional<Parameter> find_parameter(const Function& function, const std::string& name) {
  const std::vector<Parameter> parameters = parameters_of(function);
  if (const auto named = std::ranges::find(parameters, name, &Parameter::name);
      named != parameters.end())
    return *named;
  const auto index = name.starts_with("arg") ? parse_unsigned(name.substr(3)) : std::nullopt;
  if (!index || function.region || *index >= parameters.size()) return std::nullopt;
  return parameters[*index];
}

std::string parameter_names(const Function& function) {
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters_of(function)) names.push_back(parameter.name);
  return names.empty() ? "none" : join(names, ", ");
}

}  // namespace microflow
