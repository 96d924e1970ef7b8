#include "binary/elf/function_name.h"

#include <cxxabi.h>

// Without this, libiberty's header declares a basename() that conflicts with glibc's.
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

// Rust symbols are parsed separately, because in the legacy mangling a dot does not start a clone
// suffix.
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

// GCC names the parts of a coroutine after its frame type, whose name contains the coroutine's own
// symbol preceded by a length. For example, _Z1fPZ1flE11_Z1fl.Frame.actor is a part of _Z1fl, and
// for it this returns _Z1fl.actor.
std::optional<std::string> as_coroutine_part(const std::string& symbol) {
  constexpr std::string_view kFrame = ".Frame";
  const size_t frame = std::min(symbol.find(".Frame."), symbol.find(".frame."));
  for (size_t start = frame == kNone ? 0 : frame; start-- > 0;) {
    const std::string length = std::to_string(frame + kFrame.size() - start);
    if (std::string_view(symbol).substr(0, start).ends_with(length) &&
        symbol.compare(start, 2, "_Z") == 0) {
      return symbol.substr(start, frame - start) + symbol.substr(frame + kFrame.size());
    }
  }
  return std::nullopt;
}

// Returns the position of the opening bracket that matches the closing one at `close`.
size_t opening_bracket(std::string_view text, size_t close, char open) {
  int depth = 0;
  for (size_t i = close + 1; i-- > 0;) {
    if (text[i] == text[close]) ++depth;
    if (text[i] == open && --depth == 0) return i;
  }
  return kNone;
}

// Only function templates are demangled with a return type. It ends at the last space that is
// outside all brackets.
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
  // A name from DWARF has no parameters, but may have "(anonymous namespace)::".
  const bool has_parameters = close != kNone && !full.substr(close).starts_with(")::");
  const size_t open = has_parameters ? opening_bracket(full, close, '(') : kNone;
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
  const std::string spelled = as_coroutine_part(symbol).value_or(symbol);
  const size_t dot = spelled.find('.', 1);
  FunctionName name;
  name.full = demangle(spelled.substr(0, dot));
  name.plain = plain_name(name.full);
  if (dot != kNone) name.clone = spelled.substr(dot);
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
