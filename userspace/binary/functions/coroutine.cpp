#include "binary/functions/coroutine.h"

#include <fmt/core.h>

#include <algorithm>

#include "binary/elf/function_name.h"

namespace microflow {
namespace {

// The suffix need not be last, because link-time optimisation may append another.
bool has_part_suffix(std::string_view symbol, std::string_view suffix) {
  const size_t at = symbol.find(suffix);
  return at != std::string_view::npos &&
         (at + suffix.size() == symbol.size() || symbol[at + suffix.size()] == '.');
}

// GCC uses the suffix ".actor", and clang ".resume".
bool resumes_coroutine(const FunctionSymbol& symbol) {
  return has_part_suffix(symbol.name, ".actor") || has_part_suffix(symbol.name, ".resume");
}

bool destroys_coroutine(const FunctionSymbol& symbol) {
  return has_part_suffix(symbol.name, ".destroy") || has_part_suffix(symbol.name, ".cleanup");
}

}  // namespace

bool is_coroutine_part(const FunctionSymbol& symbol) {
  return resumes_coroutine(symbol) || destroys_coroutine(symbol);
}

std::optional<std::string> coroutine_note(const Object& object, const FunctionSymbol& symbol) {
  if (destroys_coroutine(symbol)) return "It is the part of a coroutine that destroys the frame.";
  if (resumes_coroutine(symbol)) {
    return fmt::format(
        "It is the body of a coroutine. Each call runs from one resumption to the next suspension, "
        "so one run of the coroutine can be many calls, and the waits between them are not "
        "timed.{}",
        has_part_suffix(symbol.name, ".actor")
            ? " GCC may also call it to start the coroutine and to destroy it."
            : "");
  }
  const std::string name = parse_symbol(symbol.name).full;
  const auto body = std::ranges::find_if(object.symbols(), [&](const FunctionSymbol& each) {
    if (!resumes_coroutine(each)) return false;
    const FunctionName part = parse_symbol(each.name);
    return part.full == name && !part.is_cold_part();
  });
  if (body == object.symbols().end()) return std::nullopt;
  return fmt::format(
      "It is a coroutine, and these calls are only its set-up, as far as its first suspension. The "
      "rest runs in {}{}.",
      name, parse_symbol(body->name).clone);
}

}  // namespace microflow
