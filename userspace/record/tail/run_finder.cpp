#include "record/tail/run_finder.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

namespace microflow {

bool RunFinder::is_beyond_chance(const Counts& counts, size_t length) const {
  constexpr double kMostExpected = 0.01;
  const auto runs = static_cast<double>(counts.runs);
  const auto chances = static_cast<double>(sample_count_ - counts.samples);
  const double entering = std::min((runs + 1) / (chances + 2), 1.0);
  // A long run magnifies any error in that chance, so it is taken at the top of its interval.
  const double at_most = entering + 2 * std::sqrt(entering * (1 - entering) / (chances + 2));
  return runs * std::pow(at_most, length - 1) < kMostExpected;
}

std::vector<SampleRun> RunFinder::find(std::span<const RunSample> samples) {
  constexpr size_t kMostPaths = 1 << 16;
  if (counts_.size() > kMostPaths) *this = {};
  sample_count_ += samples.size();
  // The runs that the latest sample is in, and those that have ended, each with its path's hash.
  std::vector<std::pair<uint64_t, SampleRun>> open;
  std::vector<std::pair<uint64_t, SampleRun>> ended;
  const auto end_from = [&](size_t depth) {
    for (; open.size() > depth; open.pop_back()) {
      if (open.back().second.count > 1) ended.push_back(open.back());
    }
  };
  for (size_t index = 0; index < samples.size(); ++index) {
    const std::vector<uint64_t>& path = samples[index].path;
    uint64_t hash = 0;
    for (size_t depth = 0; depth < path.size(); ++depth) {
      hash = XXH3_64bits_withSeed(&path[depth], sizeof hash, hash);
      Counts& counts = counts_[hash];
      ++counts.samples;
      if (depth >= open.size() || open[depth].first != hash) {
        end_from(depth);
        open.emplace_back(hash, SampleRun{index, 0, depth});
        ++counts.runs;
      }
      ++open[depth].second.count;
    }
    end_from(path.size());
  }
  end_from(0);

  std::erase_if(ended, [&](const auto& each) {
    const auto& [hash, run] = each;
    if (!is_beyond_chance(counts_[hash], run.count)) return true;
    // One more call is allowed for, since two long ones may come in a row.
    const bool is_refuted = samples[run.first + run.count - 1].calls - samples[run.first].calls > 1;
    counts_[hash].refutations += is_refuted ? 1 : 0;
    return is_refuted;
  });
  std::vector<SampleRun> runs;
  for (const auto& [hash, run] : ended) {
    if (counts_[hash].refutations < 2) runs.push_back(run);
  }
  return runs;
}

}  // namespace microflow
