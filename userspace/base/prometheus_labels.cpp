#include "base/prometheus_labels.h"

#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace microflow {

std::string prometheus_label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char each : printable(value)) {
    if (each == '\\' || each == '"') text += '\\';
    text += each;
  }
  return text + '"';
}

std::vector<std::string> prometheus_user_labels(const std::map<std::string, std::string>& labels) {
  std::vector<std::string> texts;
  std::map<std::string, std::string> keys;
  for (const auto& [key, value] : labels) {
    std::string name = "label_";
    for (const char each : key) name += std::isalnum(static_cast<uint8_t>(each)) != 0 ? each : '_';
    if (const auto [known, is_new] = keys.emplace(name, key); !is_new)
      fail("the labels '{}' and '{}' would both be {} in Prometheus", known->second, key, name);
    // Prometheus treats a label with an empty value as absent.
    if (!value.empty()) texts.push_back(prometheus_label(name, value));
  }
  return texts;
}

}  // namespace microflow
