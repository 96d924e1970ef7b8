// Labels in Prometheus's text format.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

// NAME="VALUE". The value may be untrusted text.
std::string prometheus_label(std::string_view name, std::string_view value);

// Each of the user's labels as label_KEY="VALUE". Fails if two would get the same name.
std::vector<std::string> prometheus_user_labels(const std::map<std::string, std::string>& labels);

}  // namespace microflow
