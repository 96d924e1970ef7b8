// Ranks causes by what the model gains without each.
//
// The critical path only nominates them. Its shares overstate a cause that has another path close
// behind it, and hide one such as a full window, whose edges take no time themselves.
#pragma once

#include <map>
#include <vector>

#include "mfir/core_model.h"
#include "mfir/critical_path.h"
#include "mfir/studied_call.h"

namespace microflow {

// The studied calls' mean, by their weights.
double mean_model_cycles(const std::vector<const SampledCall*>& calls,
                         const std::vector<Outcomes>& outcomes, const CoreParameters& core,
                         const Counterfactual& counterfactual = {});

struct PricedCause {
  RankedCause cause;
  Counterfactual counterfactual;
};

class CauseFinder {
 public:
  explicit CauseFinder(const ExplainResult& result) : result_(result) {}

  void add(const StudiedCall& call, const CriticalPath& path);
  // Once the result has its cycles. The largest first.
  std::vector<PricedCause> price(const std::vector<const SampledCall*>& calls,
                                 const std::vector<Outcomes>& outcomes, const CoreParameters& core,
                                 Progress& progress) const;

  enum class Remedy : uint8_t {
    // For the instructions of one line.
    kCacheHits,
    kTlbHits,
    kPredicted,
    kNoLatency,
    kNoStoreWait,
    // For the whole call.
    kPorts,
    kWindow,
    kMissBuffers,
    kWidth,
    kWarmCode,
  };

 private:
  // A remedy, with its line or its ports.
  using Key = std::pair<Remedy, uint64_t>;
  struct Nominee {
    double cycles = 0;  // on the critical path
    std::map<CodeIndex, double> culprits;
    std::map<std::pair<CodeIndex, std::optional<int64_t>>, double> delayed;
  };

  std::vector<std::pair<Key, Nominee>> nominees(size_t most) const;
  CodeIndex chief_culprit(const Nominee& nominee) const;
  bool is_cold_data(uint32_t line) const;
  PricedCause describe(Key key, const Nominee& nominee) const;
  std::string names_of(PortMask ports) const;

  const ExplainResult& result_;
  std::map<Key, Nominee> nominees_;
  std::vector<std::string> port_names_;
  // For each instruction that holds a port for long: its critical cycles of latency, less those in
  // which others wait for that port.
  std::map<uint64_t, double> latency_over_hold_;
};

}  // namespace microflow
