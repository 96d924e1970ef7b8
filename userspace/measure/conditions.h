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
  // The level for a line whose `position` is between 0 and 1. Lower positions are farther from the
  // core.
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
  // The share of calls that get cold branches whatever `branches` says.
  double cold_branch_share = 0;
  double cold_tlb_share = 0;
  // With a cold TLB, the share of the pages that only this call touches whose page tables are cold
  // too.
  double cold_page_table_share = 0;
  // If set, the lines that fewest calls touch go farthest from the core, as they would in a real
  // cache. Otherwise lines are placed at random.
  bool evicts_rare_lines = false;
  // With that, the lines at whose loads production's profile has the most time go first.
  bool follows_profile = false;
  // If set, nothing is done just before the call. Its rare lines that belong in DRAM are flushed
  // before the whole pass, and all else is as the earlier calls leave it. Placing lines in other
  // ways also evicts code and TLB entries, which production would have kept.
  bool only_flushes = false;
  // If set, code is left alone, and data goes where it would have gone if the code had not been.
  bool spares_code = false;
  bool is_throughput = false;
  // Lines of converted data that are beyond L1 go this many levels farther, but not into L1.
  int shift_of_converted_lines = 0;

  static Conditions adverse();
  std::string text() const;
};

// Parses --cache, such as "dram", "l1=90%,l2=50%", "code:l2" or "key:dram;table:l3".
void parse_cache(std::string_view text, Conditions& conditions);
Branches parse_branches(std::string_view text);

struct Alignments {
  std::vector<uint64_t> code;
  std::vector<uint64_t> stack;
  uint64_t callees = 0;  // the number of random layouts

  bool empty() const { return code.empty() && stack.empty() && callees == 0; }
};

// Parses --align, such as "code", "callees=12" or "code=0..48:16,stack=0,64".
Alignments parse_alignments(std::string_view text);

}  // namespace microflow
