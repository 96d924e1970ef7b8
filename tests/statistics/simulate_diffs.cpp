// Prints, for each simulation of 1,000 trials, lines of LABEL, VALUE and TARGET between tabs.
#include <fmt/core.h>

#include "simulation.h"

namespace microflow::simulation {
namespace {

constexpr int kTrials = 1000;

void show_figure(const std::string& label, const char* figure, int value, const char* target = "") {
  fmt::print("{}: {}\t{}\t{}\n", label, figure, value, target);
  std::fflush(stdout);
}

void without_a_change(const std::string& label, const Source& a, const Source& b) {
  const Tally tally = run_trials(
      label, kTrials, a, b, [](double) { return 1.0; }, true);
  show_figure(label, "false alarms", tally.changes, "x <= 70");
  show_figure(label, "least coverage", tally.least_covered(), "x >= 920");
  show_figure(label, "KS or AD at 5%", tally.shape_alarms, "x <= 70");
  show_figure(label, "same", tally.same);
}

void with_a_new_shape(const std::string& label, const Shape& a, const Shape& b,
                      double correlation = 0) {
  const Tally tally =
      run_trials(label, kTrials, series(a, 10000, correlation), series(b, 10000, correlation),
                 [&](double z) { return b(z) / a(z); });
  show_figure(label, "least coverage", tally.least_covered(), "x >= 920");
}

void finding(const std::string& label, const char* quantile, const Shape& b) {
  Tally tally = run_trials(label, kTrials, series(lognormal(0.5), 100000), series(b, 100000));
  show_figure(label, "found", tally.slower[quantile], "x >= 950");
}

// Solves for the wider lognormal whose p99 is 20% higher, with the same mean.
Shape wider_with_the_same_mean() {
  const double z = z_of(0.99);
  const double sigma = z - std::sqrt((z - 0.5) * (z - 0.5) - 2 * std::log(1.2));
  return lognormal(sigma, 1000 * std::exp((0.25 - sigma * sigma) / 2));
}

// The slowest 2% are stretched, and all calls scaled down to make up for it.
Shape stretched_tail_with_the_same_mean() {
  const double edge = z_of(0.98);
  const double tail_part_of_mean = share_above(edge - 0.5);
  const double body = (1 - 1.2 * tail_part_of_mean) / (1 - tail_part_of_mean);
  return [=, plain = lognormal(0.5)](double z) { return plain(z) * (z > edge ? 1.2 : body); };
}

void simulate_all() {
  const std::vector<std::pair<std::string, Source>> unchanged = {
      {"lognormal, 10,000", series(lognormal(0.5), 10000)},
      {"lognormal, 300", series(lognormal(0.5), 300)},
      {"lognormal, 12", series(lognormal(0.5), 12)},
      {"bimodal, 10,000", series(bimodal(0.7), 10000)},
      {"bimodal, gap at p90, 10,000", series(bimodal(0.9), 10000)},
      {"Pareto 1.5, 10,000", series(pareto(1.5), 10000)},
      {"AR(1) 0.9, 10,000", series(lognormal(0.5), 10000, 0.9)},
      {"AR(1) 0.99, 10,000", series(lognormal(0.5), 10000, 0.99)},
      {"AR(1) 0.9, 1,000", series(lognormal(0.5), 1000, 0.9)},
      {"3 runs with 5% luck", processes(lognormal(0.5), 3, 3000, 0.05)},
      {"10 tight runs with 5% luck", processes(lognormal(0.02), 10, 100, 0.05)},
  };
  for (const auto& [label, source] : unchanged) without_a_change(label, source, source);
  without_a_change("lognormal, 500 and 20,000", series(lognormal(0.5), 500),
                   series(lognormal(0.5), 20000));
  with_a_new_shape("lognormal 0.5 to 0.7", lognormal(0.5), lognormal(0.7));
  with_a_new_shape("bimodal 30% to 15% slow", bimodal(0.7), bimodal(0.85));
  with_a_new_shape("Pareto 1.5 to 1.2", pareto(1.5), pareto(1.2));
  with_a_new_shape("AR(1) 0.9, 0.5 to 0.7", lognormal(0.5), lognormal(0.7), 0.9);
  finding("p50 up 3%, 100,000", "p50", lognormal(0.5, 1030));
  finding("p99 up 20% by a wider shape, 100,000", "p99", wider_with_the_same_mean());
  finding("p99 up 20% by the tail alone, 100,000", "p99", stretched_tail_with_the_same_mean());
}

}  // namespace
}  // namespace microflow::simulation

int main() { microflow::simulation::simulate_all(); }
