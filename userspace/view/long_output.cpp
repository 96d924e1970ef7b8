#include "view/long_output.h"

#include <fmt/core.h>

#include <utility>

#include "base/text.h"
#include "view/json_document.h"
#include "view/terminal.h"

namespace microflow {

void LongOutput::add_json(const std::string& document, const std::string& file) {
  Json members = Json::parse(document);
  if (is_empty_) {
    lists_.front().text =
        fmt::format("{{\n  \"schema_version\": {}", members["schema_version"].dump());
  }
  members.erase("schema_version");
  lists_.resize(members.size());
  for (size_t index = 0; const auto& [key, elements] : members.items()) {
    List& list = lists_[index++];
    if (is_empty_) list.text += fmt::format(",\n  \"{}\": [", key);
    for (Json& element : elements) {
      if (!file.empty()) element["file"] = file;
      if (!std::exchange(list.is_empty, false)) list.text += ',';
      const std::string text = json_text(element);
      for (const std::string_view line : split(text, '\n'))
        list.text += fmt::format("\n    {}", line);
    }
  }
}

void LongOutput::add(const std::string& part, const std::string& file) {
  constexpr size_t kMostHeldBack = 8 << 20;
  if (is_json_) {
    add_json(part, file);
  } else {
    lists_.front().text +=
        (is_empty_ ? "" : "\n") + (file.empty() ? "" : printable(file) + ":\n") + part;
  }
  is_empty_ = false;
  if (lists_.front().text.size() < kMostHeldBack) return;
  const std::string text = std::exchange(lists_.front().text, "");
  is_json_ ? print(text) : print_fitted(text);
  has_printed_ = true;
}

void LongOutput::finish() {
  if (!is_json_)
    return has_printed_ ? print_fitted(lists_.front().text) : print_paged(lists_.front().text);
  for (const List& list : lists_) print(list.text + (list.is_empty ? "]" : "\n  ]"));
  print("\n}\n");
}

}  // namespace microflow
