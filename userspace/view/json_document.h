// Helpers for writing a JSON document.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace microflow {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// The output is pure ASCII, so text from a target cannot send control sequences to a terminal.
inline std::string json_text(const Json& value) {
  return value.dump(2, ' ', true, Json::error_handler_t::replace);
}

// Serialises `members` as a document with a schema version.
inline std::string json_document(const Json& members) {
  constexpr int kSchemaVersion = 1;
  Json document = {{"schema_version", kSchemaVersion}};
  document.update(members);
  return json_text(document) + '\n';
}

}  // namespace microflow
