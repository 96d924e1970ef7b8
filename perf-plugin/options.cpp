#include "options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "import/written_time.h"
#include "recording/collection.h"
#include "replay/replay.h"
#include "view/terminal.h"

namespace microflow {
namespace {

Options::Handler with_option_name(const std::string& names, const Options::Handler& handler) {
  return [name = std::string(split(names, ',').back()), handler](const std::string& text) {
    try {
      handler(text);
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
  };
}

}  // namespace

Options::Options(const std::string& command, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, "perf microflow " + command)) {
  app_->set_help_flag("-h,--help", "Print this help");
  app_->get_formatter()->column_width(32);
}

Options::~Options() = default;

void Options::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void Options::value(const std::string& names, const std::string& placeholder,
                    const std::string& help, const Handler& handler) {
  app_->add_option_function<std::string>(names, with_option_name(names, handler), help)
      ->option_text(placeholder);
}

void Options::text(const std::string& names, const std::string& placeholder,
                   const std::string& help, std::string& value) {
  this->value(names, placeholder, help,
              [&value](const std::string& text) { value = nonempty(text); });
}

void Options::repeated(const std::string& names, const std::string& placeholder,
                       const std::string& help, const Handler& handler) {
  const auto each = [handler =
                         with_option_name(names, handler)](const std::vector<std::string>& values) {
    for (const std::string& text : values) handler(text);
  };
  app_->add_option_function<std::vector<std::string>>(names, each, help)->option_text(placeholder);
}

void Options::positional(const std::string& name, const std::string& help, std::string& value) {
  app_->add_option(name, value, help)->type_name("");
}

void Options::footer(const std::string& text) { app_->footer(text); }

bool Options::parse(Arguments arguments) {
  try {
    app_->parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    print_fitted(app_->help());
    return false;
  } catch (const CLI::Error& error) {
    fail("{}\nSee `{} -h`.", error.what(), app_->get_name());
  }
  return true;
}

const std::string& nonempty(const std::string& text) {
  if (text.empty()) fail("its value is empty");
  return text;
}

bool is_second_choice(const std::string& text, const char* first, const char* second) {
  if (text != first && text != second) fail("'{}' is neither {} nor {}", text, first, second);
  return text == second;
}

uint64_t parse_number(const std::string& text, uint64_t least, uint64_t most) {
  const auto number = parse_unsigned(text);
  if (!number || *number < least || *number > most) {
    fail("'{}' is not a whole number from {} to {}", text, least, most);
  }
  return *number;
}

OutputOptions::OutputOptions(Options& options) {
  options.value("--quantile", "p50,p99.99", "Quantiles to show", [this](const std::string& text) {
    quantiles = parse_quantiles(text);
    has_chosen_quantiles = true;
  });
  options.flag("--json", json, "Print one JSON document");
}

void declare_selection_options(Options& options, Selection& selection,
                               const std::string& help_for_by) {
  const auto sets = [&range = selection.range](int64_t& end_ns) {
    return [&range, &end_ns](const std::string& text) {
      end_ns = parse_wall_time_ns(text, clock_ns(CLOCK_REALTIME));
      if (range.since_ns >= range.until_ns) {
        fail("{} is not after --since, which is {}", format_utc(range.until_ns),
             format_utc(range.since_ns));
      }
    };
  };
  options.value("--since", "TIME", "Only from then on: 2h, 03:15 or 2030-01-31T03:15Z",
                sets(selection.range.since_ns));
  options.value("--until", "TIME", "Only before then", sets(selection.range.until_ns));
  options.text("--by", "LABEL", help_for_by, selection.by);
}

void declare_state_options(Options& options, ReplayOptions& settings) {
  using Text = const std::string&;
  options.repeated("--cache", "SPEC",
                   "l1, l2, l3, dram or l1=90%,l2=50%; after code:, all:, ARG: or SYMBOL:",
                   [&](Text text) { parse_cache(text, settings.conditions()); });
  options.value("--branch", "SPEC", "trained, recorded-order, shuffled or cold",
                [&](Text text) { settings.conditions().branches = parse_branches(text); });
  options.value("--tlb", "warm|cold", "The state of the TLB", [&](Text text) {
    settings.conditions().cold_tlb_share = is_second_choice(text, "warm", "cold") ? 1 : 0;
  });
}

void declare_import_options(Options& options, ImportOptions& settings) {
  options.value("--unit", "ns|us|ms|s", "Of imported numbers that have no unit (ns)",
                [&](const std::string& text) { settings.unit = parse_time_unit(text); });
  options.text("--column", "NAME|N", "The latency's column in an imported table", settings.column);
  options.value("--decimal", "point|comma", "The decimal mark in an imported table",
                [&](const std::string& text) {
                  if (text != "point" && text != "comma")
                    fail("'{}' is neither point nor comma", text);
                  settings.decimal_mark = text == "point" ? '.' : ',';
                });
}

void declare_build_options(Options& options, ReplayOptions& settings) {
  options.text("--binary", "NEW", "Try this build of the function's program or library",
               settings.binary);
  options.text("--baseline", "OLD", "Compare it with this build (the recorded one)",
               settings.baseline);
  options.repeated("--ignore-writes", "SYMBOL",
                   "Accept that the builds differ in this variable or member",
                   [&](const std::string& text) { settings.ignored_writes.push_back(text); });
  options.repeated("--new-member", "TYPE::NAME=VALUE",
                   "The value of a member that the new build has added",
                   [&](const std::string& text) {
                     const size_t equals = text.rfind('=');
                     if (equals == std::string::npos || text.find("::") > equals)
                       fail("'{}' is not of the form Level::count=0", text);
                     settings.new_members[text.substr(0, equals)] = text.substr(equals + 1);
                   });
}

GateOptions::GateOptions(Options& options) {
  options.value("--fail-above", "5%|p50=3%,...", "Exit 1 on a greater rise, and 3 if undecided",
                [this](const std::string& text) { gate_.limits = parse_gate_limits(text); });
  options.value("--min-delta", "20ns", "A change of less never counts",
                [this](const std::string& text) {
                  const auto time = parse_written_time(text, '.');
                  if (!time || time->number < 0 || (!time->unit && time->number != 0))
                    fail("'{}' is not a time with its unit, such as 20ns", text);
                  gate_.min_delta_ns = time->number * time->unit.value_or(TimeUnit()).ns;
                });
  options.value("--inconclusive", "pass|fail", "How an undecided gate exits (with 3)",
                [this](const std::string& text) {
                  if (text != "pass" && text != "fail") fail("'{}' is neither pass nor fail", text);
                  gate_.if_undecided = text == "pass" ? GateOutcome::kPass : GateOutcome::kFail;
                });
  options.text("--markdown", "FILE", "Also write a summary for a CI job", files.markdown);
  options.text("--bencher", "FILE", "Also write the results in Bencher's format", files.bencher);
}

std::optional<Gate> GateOptions::gate(const OutputOptions& output) const {
  if (gate_.limits.empty()) {
    if (gate_.if_undecided != GateOutcome::kUndecided) fail("--inconclusive is for --fail-above");
    return std::nullopt;
  }
  Gate gate = gate_;
  gate.needs_every_quantile = output.has_chosen_quantiles;
  return gate;
}

}  // namespace microflow
