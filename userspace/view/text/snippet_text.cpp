#include <fmt/core.h>

#include "base/units.h"
#include "view/snippet_output.h"
#include "view/table.h"

namespace microflow {

std::string snippet_text(const SnippetResult& result) {
  std::string text = fmt::format("{:.2f} cycles, {:.2f} ns\n", result.cycles, result.ns);
  text += paragraph(fmt::format(
      "Measured for {}, as the difference between {} and {} copies. The runs gave {:.2f} to {:.2f} "
      "cycles. Cycles are estimated from a chain of dependent adds.",
      count_of(result.instructions, "instruction"), 2 * result.copies, result.copies,
      result.least_cycles, result.most_cycles));
  text += paragraph("State: " + result.state + ".");
  for (const std::string& note : result.notes) text += paragraph(note);
  return text;
}

}  // namespace microflow
