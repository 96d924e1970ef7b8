// Demangles symbols into the forms in which a user may name a function, and matches such names.
#pragma once

#include <string>
#include <string_view>

namespace microflow {

// The spellings under which a user may ask for a symbol.
struct FunctionName {
  std::string full;   // ns::Book::find(int) const
  std::string plain;  // ns::Book::find
  std::string clone;  // ".isra.0", ".cold", or empty

  bool is_cold_part() const { return clone.find(".cold") != std::string::npos; }
};

FunctionName parse_symbol(const std::string& symbol);

// Returns whether `name` equals `wanted`, ignoring spaces. With `allow_outer_scopes`, `name` may
// have further namespaces or classes in front.
bool names_match(std::string_view name, std::string_view wanted, bool allow_outer_scopes);

// "sum<int>" gives "sum".
std::string_view without_template_arguments(std::string_view plain);

}  // namespace microflow
