#include "recording/signature_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace microflow {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxTextSize = 64 << 20;
constexpr int kMaxNesting = 8;

constexpr std::array kKindNames = {"opaque", "signed",   "unsigned", "bool",      "char",
                                   "float",  "enum",     "pointer",  "reference", "struct",
                                   "array",  "sequence", "tuple",    "choice",    "inline-text",
                                   "nodes",  "deque"};
constexpr std::array kPlaceNames = {"nowhere", "register", "vector", "stack", "constant"};

template <typename Enum, size_t N>
Enum parse_name(const std::array<const char*, N>& names, const Json& json) {
  const auto* const found = std::ranges::find(names, json.get<std::string>());
  if (found == names.end()) fail("a signature has an unknown kind of type or place");
  return static_cast<Enum>(found - names.begin());
}

Json type_json(const Type& type) {
  Json json = {{"kind", kKindNames.at(static_cast<size_t>(type.kind))},
               {"name", type.name},
               {"size", type.size}};
  if (type.target != Signature::kVoid) json["target"] = type.target;
  if (type.count != 0) json["count"] = type.count;
  for (const auto& [name, id, bit_offset, bit_size] : type.members) {
    json["members"].push_back({name, id, bit_offset, bit_size});
  }
  for (const auto& [name, value] : type.enumerators) json["enumerators"].push_back({name, value});
  if (type.shown_as != Signature::kVoid) json["shown_as"] = type.shown_as;
  if (const NodeLayout& node = type.node; type.kind == TypeKind::kNodes)
    json["node"] = {node.value, node.next, node.is_tree, node.left, node.parent};
  if (type.kind >= TypeKind::kSequence) json["data_offset"] = type.sequence.data_offset;
  if (type.sequence.count_offset) json["count_offset"] = *type.sequence.count_offset;
  if (type.sequence.end_offset) json["end_offset"] = *type.sequence.end_offset;
  return json;
}

Json parameter_json(const Parameter& parameter) {
  Json pieces = Json::array();
  for (const auto& [place, where, size] : parameter.pieces) {
    pieces.push_back({kPlaceNames.at(static_cast<size_t>(place)), where, size});
  }
  return {{"name", parameter.name},
          {"type", parameter.type},
          {"pieces", pieces},
          {"indirect", parameter.is_indirect}};
}

TypeId earlier_type(const Json& json, const Signature& signature) {
  const auto id = json.get<uint64_t>();
  if (id >= signature.types.size()) fail("a signature refers to a type that it does not have");
  return id;
}

Type parse_type(const Json& json, const Signature& signature) {
  Type type{parse_name<TypeKind>(kKindNames, json.at("kind")), json.at("name"), json.at("size"),
            earlier_type(json.value("target", Json(0)), signature),
            json.value("count", uint64_t{0})};
  for (const Json& each : json.value("members", Json::array())) {
    type.members.push_back(
        {each.at(0), earlier_type(each.at(1), signature), each.at(2), each.at(3)});
  }
  for (const Json& each : json.value("enumerators", Json::array())) {
    type.enumerators.push_back({each.at(0), each.at(1)});
  }
  type.sequence.data_offset = json.value("data_offset", uint64_t{0});
  if (json.contains("count_offset"))
    type.sequence.count_offset = json["count_offset"].get<uint64_t>();
  if (json.contains("end_offset")) type.sequence.end_offset = json["end_offset"].get<uint64_t>();
  type.shown_as = earlier_type(json.value("shown_as", Json(0)), signature);
  if (const Json node = json.value("node", Json()); !node.is_null())
    type.node = {node.at(0), node.at(1), node.at(2), node.at(3), node.at(4)};
  if (type.members.empty() &&
      (type.kind == TypeKind::kChoice || type.kind == TypeKind::kInlineText))
    fail("a signature has a type that lacks its members");
  return type;
}

Parameter parse_parameter(const Json& json, const Signature& signature) {
  Parameter parameter{
      json.at("name"), earlier_type(json.at("type"), signature), {}, json.at("indirect")};
  for (const Json& each : json.at("pieces")) {
    const Piece piece{parse_name<Place>(kPlaceNames, each.at(0)), each.at(1), each.at(2)};
    if ((piece.place == Place::kRegister && piece.where >= kRegisterCount) ||
        (piece.place == Place::kVector && piece.where >= VectorRegisters().xmm.size())) {
      fail("a signature names a register that does not exist");
    }
    parameter.pieces.push_back(piece);
  }
  return parameter;
}

}  // namespace

std::string encode_signature(const Signature& signature) {
  Json json = {{"types", Json::array()},
               {"parameters", Json::array()},
               {"result", parameter_json(signature.result)},
               {"variadic", signature.is_variadic}};
  // The first is always void.
  for (size_t id = 1; id < signature.types.size(); ++id)
    json["types"].push_back(type_json(signature.types[id]));
  for (const Parameter& each : signature.parameters)
    json["parameters"].push_back(parameter_json(each));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Signature decode_signature(const std::string& text) {
  if (text.size() > kMaxTextSize) fail("a signature is too long");
  try {
    const Json json = Json::parse(text, [](int depth, Json::parse_event_t, const Json& value) {
      if (depth > kMaxNesting) fail("a signature is nested too deeply");
      if (value.is_number_float()) fail("a signature holds a number that is not a 64-bit integer");
      return true;
    });
    Signature signature;
    for (const Json& each : json.at("types"))
      signature.types.push_back(parse_type(each, signature));
    for (const Json& each : json.at("parameters"))
      signature.parameters.push_back(parse_parameter(each, signature));
    signature.result = parse_parameter(json.at("result"), signature);
    signature.is_variadic = json.at("variadic");
    return signature;
  } catch (const Json::exception&) {
    fail("a signature is not the JSON that it should be");
  }
}

}  // namespace microflow
