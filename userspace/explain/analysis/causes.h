// Ranks the causes of a call's latency by how much faster the model runs with each one removed.
//
// The critical path only supplies the candidates, called nominees. Its shares would rank them
// badly: they overstate a cause when another path is almost as long, and they hide a cause such as
// a full reorder buffer, whose edges take no time themselves.
#pragma once

#include <map>
#include <vector>

#include "explain/analysis/critical_path.h"
#include "explain/analysis/studied_call.h"
#include "explain/core/core_model.h"

namespace microflow {

// The weighted mean of the modelled cycles of `calls`.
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
  // Runs the model without each nominee, and returns the causes with the largest gain first. The
  // result's total cycles must have been filled in.
  std::vector<PricedCause> price(const std::vector<const SampledCall*>& calls,
                                 const std::vector<Outcomes>& outcomes, const CoreParameters& core,
                                 Progress& progress) const;

  enum class Remedy : uint8_t {
    // These apply to the instructions of one source line.
    kCacheHits,
    kTlbHits,
    kPredicted,
    kNoLatency,
    kNoStoreWait,
    // These apply to the whole call.
    kPorts,
    kWindow,
    kMissBuffers,
    kWidth,
    kWarmCode,
  };

 private:
  // A remedy, and the source line or the port mask that it applies to (0 if neither).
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
  // For each instruction that holds a port for many cycles, by address: the critical-path cycles
  // spent on its latency, minus those that other instructions spend waiting for its port.
  std::map<uint64_t, double> latency_over_hold_;
};

}  // namespace microflow
