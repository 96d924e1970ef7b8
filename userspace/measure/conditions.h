// The state that the machine is put in before a call, and how the user writes it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

enum class Level : uint8_t { kL1, kL2, kL3, kDram };
inline constexpr std::array kLevelNames = {"l1", "l2", "l3", "dram"};

// The shares of lines that are beyond L1, beyond L2 and beyond L3.
struct Residency {
  std::array<double, 3> beyond{};

  static Residency all_in(Level level);
  // `position` is from 0 to 1. The lowest go farthest.
  Level level_at(double position) const;
  double share_in(Level level) const;
  // As --cache takes it.
  std::string text() const;
};

struct CacheRule {
  std::string target;  // an argument or a symbol
  Residency residency;
};

enum class Branches : uint8_t { kTrained, kRecordedOrder, kShuffled, kCold };

struct Conditions {
  Residency data;
  Residency code;
  std::vector<CacheRule> rules;  // later ones win
  Branches branches = Branches::kTrained;
  double cold_branch_share = 0;  // of the calls, for other values of `branches`
  double cold_tlb_share = 0;
  double cold_page_table_share = 0;  // of the pages that only this call touches, with a cold TLB
  // Lines that few calls touch go farthest, as they would in a real cache. Otherwise it is chance.
  bool evicts_rare_lines = false;
  bool is_throughput = false;

  static Conditions adverse();
  std::string text() const;
};

// "dram", "l1=90%,l2=50%", "code:l2", "key:dram;table:l3"
void parse_cache(std::string_view text, Conditions& conditions);
Branches parse_branches(std::string_view text);

struct Alignments {
  std::vector<uint64_t> code;
  std::vector<uint64_t> stack;
};

// "code", "stack", "code=0..48:16,stack=0,64"
Alignments parse_alignments(std::string_view text);

}  // namespace microflow
