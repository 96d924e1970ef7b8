// Fits text to the width of the terminal.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace microflow {

// The width that COLUMNS gives, or that of the terminal on the descriptor. It is nullopt for a file
// or a pipe, whose lines are left whole for the tools that read them.
std::optional<size_t> terminal_width(int fd);

// Breaks text at spaces into lines of at most `width` columns, or `first_width` for the first. A
// longer word is broken too, unless `keeps_words` is set.
std::vector<std::string> wrap_words(std::string_view text, size_t first_width, size_t width,
                                    bool keeps_words = false);

// Breaks each line that is too long for the terminal on that descriptor.
std::string fit_lines(std::string_view text, int fd);

// Cuts a long name or line of source to `width` columns, and marks the cut.
std::string shortened(std::string_view text, size_t width = 60);

// Escapes `text` and wraps it for stdout: at 100 columns, or at the terminal's width up to 120. The
// first line is indented by `first_indent`, and the others by `indent`.
std::string paragraph(std::string_view text, size_t first_indent = 2, size_t indent = 4);

}  // namespace microflow
