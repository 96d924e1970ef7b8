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

// One whole document. It is pure ASCII, so a target's text cannot act on a terminal.
inline std::string json_document(const Json& members) {
  constexpr int kSchemaVersion = 1;
  Json document = {{"schema_version", kSchemaVersion}};
  document.update(members);
  return document.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace microflow
