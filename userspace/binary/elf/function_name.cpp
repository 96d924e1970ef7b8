#include "binary/function_name.h"

#include <cxxabi.h>

// Or the header declares its own, which is not glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <cstdlib>
#include <memory>
#include <optional>

namespace microflow {
namespace {

constexpr size_t kNone = std::string_view::npos;

using MallocedText = std::unique_ptr<char, decltype(&std::free)>;

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const MallocedText text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                          &std::free);
  return text ? text.get() : symbol;
}

// Rust's older symbols have dots of their own.
std::optional<FunctionName> parse_rust_symbol(const std::string& symbol) {
  if (!symbol.starts_with("_R") && !symbol.starts_with("_ZN")) return std::nullopt;
  const MallocedText text(::rust_demangle(symbol.c_str(), 0), &std::free);
  if (!text) return std::nullopt;
  FunctionName name{text.get(), text.get(), ""};
  if (const size_t generic = name.plain.rfind("::<");
      generic != kNone && name.plain.ends_with('>')) {
    name.plain.erase(generic, 2);
  }
  return name;
}

// The position of the bracket that opens the one at `close`.
size_t opening_bracket(std::string_view text, size_t close, char open) {
  int depth = 0;
  for (size_t i = close + 1; i-- > 0;) {
    if (text[i] == text[close]) ++depth;
    if (text[i] == open && --depth == 0) return i;
  }
  return kNone;
}

// Only templates are demangled with a return type, set off by a space outside all brackets.
std::string_view without_return_type(std::string_view name) {
  if (!name.ends_with('>')) return name;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    if (depth == 0 && name.substr(i).starts_with("operator")) break;
    if (name[i] == '<' || name[i] == '(') ++depth;
    if (name[i] == '>' || name[i] == ')') --depth;
    if (name[i] == ' ' && depth == 0) start = i + 1;
  }
  return name.substr(start);
}

std::string plain_name(std::string_view full) {
  const size_t close = full.rfind(')');
  const size_t open = close == kNone ? kNone : opening_bracket(full, close, '(');
  std::string plain(without_return_type(full.substr(0, open)));
  for (size_t tag = plain.find("[abi:"); tag != kNone; tag = plain.find("[abi:")) {
    const size_t end = plain.find(']', tag);
    plain.erase(tag, end == kNone ? kNone : end + 1 - tag);
  }
  return plain;
}

}  // namespace

FunctionName parse_symbol(const std::string& symbol) {
  if (auto name = parse_rust_symbol(symbol)) return std::move(*name);
  const size_t dot = symbol.find('.', 1);
  FunctionName name;
  name.full = demangle(symbol.substr(0, dot));
  name.plain = plain_name(name.full);
  if (dot != kNone) name.clone = symbol.substr(dot);
  return name;
}

bool names_match(std::string_view name, std::string_view wanted, bool allow_outer_scopes) {
  while (!wanted.empty()) {
    if (wanted.ends_with(' ')) {
      wanted.remove_suffix(1);
    } else if (name.ends_with(' ')) {
      name.remove_suffix(1);
    } else if (name.ends_with(wanted.back())) {
      name.remove_suffix(1);
      wanted.remove_suffix(1);
    } else {
      return false;
    }
  }
  return name.empty() || (allow_outer_scopes && name.ends_with("::"));
}

std::string_view without_template_arguments(std::string_view plain) {
  if (!plain.ends_with('>')) return plain;
  return plain.substr(0, opening_bracket(plain, plain.size() - 1, '<'));
}

}  // namespace microflow
