#include "view/arguments.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "model/value_reader.h"
#include "view/wrap.h"

namespace microflow {
namespace {

using Kind = Value::Kind;

constexpr size_t kMostElementsShown = 16;
constexpr size_t kMostCharactersShown = 80;
// Once an argument's text is this long, its remaining members and elements are shown as "...".
constexpr size_t kLongestText = 240;

// A number that JSON cannot represent exactly is written as a string.
Json number_json(const Value& value) {
  constexpr int64_t kExactLimit = int64_t{1} << 53;
  const char* end = value.text.data() + value.text.size();
  if (double real = 0; value.kind == Kind::kFloat) {
    const bool is_parsed = std::from_chars(value.text.data(), end, real).ec == std::errc();
    return is_parsed && std::isfinite(real) ? Json(real) : Json(value.text);
  }
  int64_t integer = 0;
  const bool is_parsed = std::from_chars(value.text.data(), end, integer).ec == std::errc();
  return is_parsed && integer <= kExactLimit && integer >= -kExactLimit ? Json(integer)
                                                                        : Json(value.text);
}

std::string in_quotes(std::string_view text, char quote) {
  std::string escaped;
  for (const char each : text) {
    if (each == quote || each == '\\') escaped += '\\';
    escaped += each;
  }
  return quote + printable(escaped) + quote;
}

std::string length_note(const Value& value) {
  return value.length ? fmt::format(" (length {})", *value.length) : "";
}

void append_value(std::string& text, const Value& value);

void append_parts(std::string& text, const Value& value) {
  const bool is_list = value.kind == Kind::kList;
  size_t shown = 0;
  text += '{';
  for (; shown < value.parts.size() && text.size() < kLongestText &&
         (!is_list || shown < kMostElementsShown);
       ++shown) {
    if (shown > 0) text += ", ";
    if (!is_list) text += value.parts[shown].name + " = ";
    append_value(text, value.parts[shown]);
  }
  text += shown == value.parts.size() && value.is_whole ? "}" : "...}" + length_note(value);
}

void append_value(std::string& text, const Value& value) {
  if (value.address) text += value.address->hex() + " ";
  switch (value.kind) {
    case Kind::kMissing: text += "<" + value.text + ">" + length_note(value); break;
    case Kind::kBool: text += value.number != 0 ? "true" : "false"; break;
    case Kind::kChar:
      text += value.text + " " +
              in_quotes(std::string(1, static_cast<char>(std::clamp(value.number, -128.0, 127.0))),
                        '\'');
      break;
    case Kind::kText:
      text += in_quotes(std::string_view(value.text).substr(0, kMostCharactersShown), '"');
      if (!value.is_whole || value.text.size() > kMostCharactersShown)
        text += "..." + length_note(value);
      break;
    case Kind::kRecord:
    case Kind::kList: append_parts(text, value); break;
    default: text += value.text;
  }
}

}  // namespace

Json value_json(const Value& value, const std::string& path, Json& incomplete) {
  if (value.kind == Kind::kMissing || !value.is_whole) {
    Json& note = incomplete[path];
    note["reason"] = value.kind == Kind::kMissing ? value.text : "truncated";
    if (value.length) note["length"] = *value.length;
  }
  Json json = value.kind == Kind::kList ? Json::array() : Json::object();
  switch (value.kind) {
    case Kind::kMissing: return nullptr;
    case Kind::kInteger:
    case Kind::kChar:
    case Kind::kFloat: return number_json(value);
    case Kind::kBool: return value.number != 0;
    case Kind::kList:
      for (const Value& part : value.parts)
        json.push_back(value_json(part, fmt::format("{}[{}]", path, json.size()), incomplete));
      return json;
    case Kind::kRecord:
      for (const Value& part : value.parts)
        json[part.name] = value_json(part, path + "." + part.name, incomplete);
      return json;
    default: return value.text;
  }
}

std::string value_text(const Value& value) {
  std::string text;
  append_value(text, value);
  return text;
}

Json call_values_json(const Function& function, const Call& call) {
  Json arguments = Json::object();
  Json incomplete = Json::object();
  for (const Value& value : read_arguments(function, call))
    arguments[value.name] = value_json(value, value.name, incomplete);
  const auto result = read_result(function, call);
  const Json returned = result ? value_json(*result, "return", incomplete) : Json();
  return {{"args", arguments}, {"return", returned}, {"incomplete", incomplete}};
}

std::string call_text(const Function& function, const Call& call, bool is_brief) {
  const std::vector<Value> arguments = read_arguments(function, call);
  const size_t width = std::max<size_t>(100 / std::max<size_t>(arguments.size(), 1), 20);
  const auto text_of = [&](const Value& value) {
    return is_brief ? shortened(value_text(value), width) : value_text(value);
  };
  std::vector<std::string> parts;
  parts.reserve(arguments.size());
  for (const Value& value : arguments) parts.push_back(value.name + "=" + text_of(value));
  const auto result = read_result(function, call);
  return fmt::format("({}){}", join(parts, ", "), result ? " = " + text_of(*result) : "");
}

Json captured_values_json(const FunctionSummary& summary, const Call& call) {
  if (summary.run.capture != CaptureMode::kNone) return call_values_json(summary.function, call);
  return {{"args", nullptr}, {"return", nullptr}, {"incomplete", nullptr}};
}

std::string captured_call_text(const FunctionSummary& summary, const Call& call, bool is_brief) {
  return summary.run.capture == CaptureMode::kNone ? ""
                                                   : call_text(summary.function, call, is_brief);
}

}  // namespace microflow
