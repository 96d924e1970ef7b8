// Builds HTML in a way that escapes all text.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace microflow {

using HtmlAttributes = std::vector<std::pair<const char*, std::string>>;

// A fragment of HTML. A string is escaped when it is converted to Html, so text can never be
// interpreted as markup.
class Html {
 public:
  Html() = default;
  Html(const std::string& text);
  Html(const char* text) : Html(std::string(text)) {}

  friend Html element(const char* name, const HtmlAttributes& attributes, const Html& content);

  Html& operator+=(const Html& more);
  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

Html operator+(Html first, const Html& second);

Html element(const char* name, const HtmlAttributes& attributes, const Html& content);
Html element(const char* name, const Html& content);
// Returns an element with the given CSS classes.
Html styled(const char* name, const std::string& classes, const Html& content);

}  // namespace microflow
