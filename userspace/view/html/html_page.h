// The frame of a page, and the blocks that fill it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "view/html/html_markup.h"

namespace microflow {

inline constexpr std::string_view kPageStart =
    "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='generator' content='perf microflow'>\n";

struct PageSection {
  std::string title;
  Html body;
};

// Returns a complete page. `text` is the command's text output. `holds` is a sentence for the
// footer that says what the page reveals apart from timings.
std::string whole_page(const std::string& command, const std::vector<PageSection>& sections,
                       const std::string& text, const std::string& holds);

Html card(const std::string& title, const Html& content);
// Lays the cards out side by side if the window is wide enough.
Html side_by_side(const Html& cards);
Html warning_box(const std::string& text);
Html footnote(const std::string& text);
Html swatch(const std::string& hue);
Html fact_list(const std::vector<std::pair<Html, Html>>& facts);
// The first row is the heading.
Html grid_table(const std::vector<std::vector<Html>>& rows);

// `kind` is a key of kCharts in assets/page.js, and selects the function that draws `data`.
Html chart_card(const std::string& title, const char* kind, const nlohmann::ordered_json& data,
                const std::string& caption);
// Returns a card that takes the place of a chart and says why the chart is missing.
Html unavailable_card(const std::string& title, const std::string& reason);

}  // namespace microflow
