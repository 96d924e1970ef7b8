#include "view/html/html_findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "view/findings_answer.h"
#include "view/html/html_page.h"
#include "view/html/html_tails.h"

namespace microflow {
namespace {

// Narrower frames are left out, so that a page stays small.
constexpr double kLeastFlameShare = 0.002;

using Stacks = std::span<const StackWeight>;

double total_of(Stacks stacks, double StackWeight::*time) {
  double total = 0;
  for (const StackWeight& stack : stacks) total += stack.*time;
  return total;
}

struct FlameGraph {
  double StackWeight::*time;
  double slow_ns = 0;
  double typical_ns = 0;

  // `stacks` are sorted, and have the same frames above `depth`.
  Html frames_at(Stacks stacks, size_t depth) const {
    const double parent_ns = total_of(stacks, time);
    const double whole_ns = time == &StackWeight::slow_ns ? slow_ns : typical_ns;
    Html frames;
    while (!stacks.empty()) {
      const StackWeight& first = stacks.front();
      const auto end = std::find_if(stacks.begin() + 1, stacks.end(), [&](const StackWeight& each) {
        return first.frames.size() <= depth || each.frames[depth] != first.frames[depth];
      });
      const Stacks own(stacks.begin(), end);
      stacks = {end, stacks.end()};
      if (first.frames.size() <= depth || total_of(own, time) <= kLeastFlameShare * whole_ns)
        continue;
      frames += element(
          "div", {{"style", fmt::format("width:{:.2f}%", 100 * total_of(own, time) / parent_ns)}},
          label(own, depth) + styled("div", "frames", frames_at(own, depth + 1)));
    }
    return frames;
  }

  Html label(Stacks own, size_t depth) const {
    const std::string& name = own.front().frames[depth];
    const double of_slow = total_of(own, &StackWeight::slow_ns) / std::max(slow_ns, 1.0);
    const double of_typical = total_of(own, &StackWeight::typical_ns) / std::max(typical_ns, 1.0);
    const char* hue = of_slow > 3 * of_typical   ? "orange"
                      : of_typical > 3 * of_slow ? "sky"
                                                 : "pale";
    return element(
        "button",
        {{"class", fmt::format("hue-{}", hue)},
         {"title", fmt::format("{}: {} of slow calls' time, {} of typical calls'", name,
                               format_percentage(of_slow), format_percentage(of_typical))}},
        name);
  }
};

}  // namespace

Html findings_card(const std::string& conclusion, const TailFindings& tail,
                   const std::vector<std::string>& notes) {
  Html rows;
  for (const TailFinding& finding : tail.findings) {
    rows += styled("div", "finding",
                   element("b", finding_share(finding)) +
                       element("span", swatch(hue_of(finding.cause)) + name_of(finding.cause)) +
                       element("span", element("code", finding_place(finding)) +
                                           element("small", finding_detail(finding))));
  }
  return styled("div", "card conclusion",
                element("p", conclusion) + rows + footnote(join(notes, " ")));
}

Html flame_card(const TailFindings& tail) {
  if (tail.stacks.empty()) return {};
  FlameGraph graph{nullptr, total_of(tail.stacks, &StackWeight::slow_ns),
                   total_of(tail.stacks, &StackWeight::typical_ns)};
  Html graphs;
  for (const auto& [title, time] : {std::pair("Slow calls", &StackWeight::slow_ns),
                                    std::pair("Typical calls", &StackWeight::typical_ns)}) {
    graph.time = time;
    const double total_ns = total_of(tail.stacks, time);
    graphs += footnote(total_ns > 0 ? fmt::format("{}: an estimated {} in all", title,
                                                  format_duration(total_ns))
                                    : fmt::format("{}: no sample fell in one", title)) +
              styled("div", "flame frames", graph.frames_at(tail.stacks, 0));
  }
  return card("Slow against typical calls",
              graphs + footnote("Orange frames have over three times the share in slow calls that "
                                "they have in typical ones, and blue frames the reverse. Click a "
                                "frame to zoom in, and a frame above it to zoom out."));
}

}  // namespace microflow
