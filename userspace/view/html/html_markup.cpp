#include "view/html/html_markup.h"

#include <fmt/core.h>

#include "base/text.h"

namespace microflow {

Html::Html(const std::string& text) {
  for (const char each : printable_lines(text)) {
    switch (each) {
      case '&': markup_ += "&amp;"; break;
      case '<': markup_ += "&lt;"; break;
      case '>': markup_ += "&gt;"; break;
      case '\'': markup_ += "&#39;"; break;
      default: markup_ += each;
    }
  }
}

Html& Html::operator+=(const Html& more) {
  markup_ += more.markup_;
  return *this;
}

Html operator+(Html first, const Html& second) {
  first += second;
  return first;
}

Html element(const char* name, const HtmlAttributes& attributes, const Html& content) {
  std::string opening = name;
  // Single quotes, because the charts' JSON is full of double ones.
  for (const auto& [key, value] : attributes)
    opening += fmt::format(" {}='{}'", key, Html(value).markup_);
  Html whole;
  whole.markup_ = fmt::format("<{}>{}</{}>", opening, content.markup_, name);
  return whole;
}

Html element(const char* name, const Html& content) { return element(name, {}, content); }

Html styled(const char* name, const std::string& classes, const Html& content) {
  return element(name, {{"class", classes}}, content);
}

}  // namespace microflow
