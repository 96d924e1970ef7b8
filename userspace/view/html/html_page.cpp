#include "view/html/html_page.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/embed.h"
#include "base/text.h"
#include "base/version.h"

MICROFLOW_EMBED(page_style, "userspace/view/html/assets/page.css")
MICROFLOW_EMBED(plot_script, "userspace/view/html/assets/plot.js")
MICROFLOW_EMBED(charts_script, "userspace/view/html/assets/charts.js")
MICROFLOW_EMBED(page_script, "userspace/view/html/assets/page.js")

namespace microflow {
namespace {

// This Content Security Policy makes the browser block all network access, and stop scripts from
// parsing text as markup.
constexpr const char* kPagePolicy =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; base-uri 'none'; "
    "form-action 'none'; require-trusted-types-for 'script'";

std::string asset_text(ByteView asset) { return {asset.begin(), asset.end()}; }

}  // namespace

std::string whole_page(const std::string& command, const std::vector<PageSection>& sections,
                       const std::string& text, const std::string& holds) {
  const std::string program = "perf microflow " + command;
  Html links;
  Html content;
  for (size_t index = 0; index < sections.size(); ++index) {
    const auto& [title, body] = sections[index];
    links += element("a", {{"href", fmt::format("#section-{}", index + 1)}}, title);
    content += element("section", {{"id", fmt::format("section-{}", index + 1)}},
                       element("h1", title) + body);
  }
  content += styled("details", "card",
                    element("summary", "As text, with every note") + element("pre", text));
  const Html body =
      element("header", element("span", program)) +
      (sections.size() > 1 ? element("nav", links) : Html()) + element("main", content) +
      element("footer", fmt::format("Made by perf microflow {}. {}", kVersion, holds));
  const Html title = sections.size() == 1 ? sections[0].title + " · " + program : program;
  return fmt::format(
      "{}<meta http-equiv='Content-Security-Policy' content=\"{}\">\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<title>{}</title>\n<style>\n{}</style>\n<body>\n{}\n<script>\n{}\n{}\n{}</script>\n",
      kPageStart, kPagePolicy, title.markup(), asset_text(page_style()), body.markup(),
      asset_text(plot_script()), asset_text(charts_script()), asset_text(page_script()));
}

Html card(const std::string& title, const Html& content) {
  return styled("div", "card", element("h2", title) + content);
}

Html side_by_side(const Html& cards) { return styled("div", "columns", cards); }

Html warning_box(const std::string& text) { return styled("p", "warning", text); }

Html footnote(const std::string& text) { return text.empty() ? Html() : styled("p", "note", text); }

Html swatch(const std::string& hue) { return styled("span", "swatch hue-" + hue, {}) + " "; }

Html fact_list(const std::vector<std::pair<Html, Html>>& facts) {
  Html items;
  for (const auto& [name, value] : facts) items += element("dt", name) + element("dd", value);
  return element("dl", items);
}

Html grid_table(const std::vector<std::vector<Html>>& rows) {
  Html table;
  for (const std::vector<Html>& row : rows) {
    Html cells;
    for (const Html& cell : row) cells += element(table.empty() ? "th" : "td", cell);
    table += element("tr", cells);
  }
  return styled("div", "scroll", element("table", table));
}

Html chart_card(const std::string& title, const char* kind, const nlohmann::ordered_json& data,
                const std::string& caption) {
  const std::string json =
      data.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
  return styled("figure", "card",
                element("h2", title) +
                    element("div", {{"data-kind", kind}, {"data-chart", json}},
                            footnote("This chart needs JavaScript.")) +
                    element("figcaption", element("p", caption)));
}

Html unavailable_card(const std::string& title, const std::string& reason) {
  return card(title, styled("p", "muted", "Unavailable: " + reason + "."));
}

}  // namespace microflow
