// Finds the candidates for the causes of a call's latency, and puts each into the user's terms.
//
// The critical path only supplies these nominees; cause_prices.h ranks them. The path's shares
// would rank them badly: they overstate a cause when another path is almost as long, and they hide
// a cause such as a full reorder buffer, whose edges take no time themselves.
#pragma once

#include <map>
#include <vector>

#include "explain/analysis/critical_path.h"
#include "explain/analysis/struct_usage.h"
#include "explain/core/core_model.h"

namespace microflow {

// A cause, and the change to the model that removes it.
struct PricedCause {
  RankedCause cause;
  Counterfactual counterfactual;
};

class CauseFinder {
 public:
  // `is_code_evicted` is whether the scenario takes code out of the caches before a call.
  CauseFinder(const ExplainResult& result, bool is_code_evicted)
      : result_(result), is_code_evicted_(is_code_evicted) {}

  void add(const StudiedCall& call, const CriticalPath& path);
  // The causes have no gains yet. The result's total cycles must have been filled in.
  std::vector<PricedCause> nominees(size_t most) const;
  PricedCause layout_cause(const Packing& packing) const;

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
    std::map<Site, double> culprits;
    std::set<uint64_t> culprit_sites;
    std::map<Wait, double> waits;
    std::map<std::pair<CodeIndex, std::optional<int64_t>>, double> delayed;
  };

  RankedCause locate(const std::map<Site, double>& culprits) const;
  bool is_cold_data(uint32_t line) const;
  const char* code_trouble(const Nominee& nominee) const;
  const char* name_of_ports(PortMask ports) const;
  PricedCause describe(Key key, const Nominee& nominee) const;

  const ExplainResult& result_;
  bool is_code_evicted_;
  std::map<Key, Nominee> nominees_;
  std::map<uint32_t, std::set<uint64_t>> sites_of_lines_;
  Nominee stalls_;
  std::vector<std::string> port_names_;
  // For each site that holds a port for many cycles: the critical-path cycles spent on its latency,
  // minus those that other instructions spend waiting for its port.
  std::map<uint64_t, double> latency_over_hold_;
};

}  // namespace microflow
