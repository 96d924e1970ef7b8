// What `explain` has found. Cycles and counts are modelled, and are means for one call, unless
// their names say otherwise.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/source_frame.h"
#include "recording/replay_result.h"

namespace microflow {

// Into ExplainResult::instructions.
using CodeIndex = uint32_t;

// By the state of the core at commit.
struct CycleSplit {
  double computing = 0;
  double stalled = 0;
  double flushed = 0;
  double drained = 0;

  double waiting() const { return stalled + flushed + drained; }
  double total() const { return computing + waiting(); }
  void add(const CycleSplit& more, double weight = 1) {
    computing += weight * more.computing;
    stalled += weight * more.stalled;
    flushed += weight * more.flushed;
    drained += weight * more.drained;
  }
};

struct ExplainedInstruction {
  Address address;
  std::string label;  // "find+0x1c"
  std::string text;
  std::vector<SourceFrame> frames;  // its function, then each one inlined there; never empty
  std::string variable;             // that it reads or writes, if that is known
  uint32_t line = 0;                // into ExplainResult::lines

  double executions = 0;
  CycleSplit cycles;
  double cache_misses = 0;
  double tlb_misses = 0;
  double mispredictions = 0;

  std::string mnemonic() const { return text.substr(0, text.find(' ')); }
  std::string source() const { return frames.back().position(); }
  std::string place() const { return frames.back().file.empty() ? label : source(); }
};

// Without debug information, each instruction is a line of its own.
struct ExplainedLine {
  SourceFrame frame;
  std::string place;  // as its first instruction's
  std::string text;   // from the source file, if that is here
  CycleSplit cycles;
};

struct ExplainedFunction {
  std::string name;
  CycleSplit cycles;  // without those of what it calls or has inlined
};

// The critical path's edges of one type.
struct CriticalWait {
  std::string wait;
  std::string kind;
  double cycles = 0;
};

// A share of the call's time.
struct MeasuredGain {
  double value = 0;
  std::optional<std::pair<double, double>> interval;  // 95%, across runs
};

// An instruction that waits on the critical path for a resource.
struct DelayedInstruction {
  CodeIndex instruction = 0;
  std::optional<int64_t> iterations_later;  // than the holder, if both are in one loop
};

struct RankedCause {
  std::string kind;
  CodeIndex instruction = 0;  // the one that has most of it
  std::string what;           // "cache misses on node->next at list.c:12"
  std::string remedy;         // what the counterfactual makes so: "those loads hit"
  double predicted_gain = 0;
  std::optional<MeasuredGain> measured_gain;
  std::string experiment;                     // what was done natively, or why nothing could be
  std::optional<DelayedInstruction> delayed;  // for a port: on another line or in a later iteration
};

// A change to the state before each call, made both natively and in the model.
struct NativeExperiment {
  std::string change;
  double predicted_gain = 0;
  MeasuredGain measured_gain;
};

// An instruction that holds up commit, and where the walks back from it end most often.
struct RootedStall {
  CodeIndex instruction = 0;
  double cycles = 0;
  CodeIndex root = 0;
  std::string wait;
  std::string kind;
  std::string resource;  // that the root held, if any
  double share = 0;      // of the stall's cycles that have this root
  // In the longest of those stalls, if both are in one loop.
  std::optional<int64_t> iterations_earlier;
};

struct ExplainedCall {
  RowId id = 0;
  uint64_t instructions = 0;
  uint64_t modelled_instructions = 0;  // fewer if it was cut
  double weight = 0;                   // in the means; 0 if it is only compared with
  double model_cycles = 0;
  double measured_cycles = 0;
  std::optional<double> production_ns;

  bool is_cut() const { return modelled_instructions < instructions; }
};

// Slow calls, or the one that was asked for, beside typical ones.
struct CallContrast {
  struct Side {
    uint64_t calls = 0;
    double instructions = 0;
    double model_cycles = 0;
    double measured_cycles = 0;
  };
  struct LineSide {
    double instructions = 0;
    double cycles = 0;
    double cache_misses = 0;
    double tlb_misses = 0;
    double mispredictions = 0;
  };
  struct Difference {
    uint32_t line = 0;
    LineSide slow;
    LineSide typical;

    double extra_cycles() const { return slow.cycles - typical.cycles; }
  };

  Side slow;
  Side typical;
  std::vector<Difference> lines;  // the largest first
};

// What a step last waited for before it reached one stage.
struct GraphEdge {
  const char* stage = "";
  uint32_t cycle = 0;
  std::optional<uint32_t> from_step;  // nothing for the start of the call
  const char* from_stage = "";
  const char* wait = "";
  const char* kind = "";
  uint32_t cycles = 0;
  std::string resource;
  uint32_t culprit = 0;
  bool is_critical = false;
};

// One execution of an instruction.
struct GraphStep {
  uint32_t step = 0;
  CodeIndex instruction = 0;
  std::optional<CodeIndex> loop;  // the first instruction of the innermost one
  uint32_t iteration = 0;         // from 1
  std::optional<Address> data_address;
  std::vector<const char*> events;  // such as "data-dram" and "mispredict"
  CycleSplit cycles;
  std::optional<uint32_t> root_step;  // if it held up commit
  const char* root_wait = "";
  std::vector<GraphEdge> edges;  // one for each stage, in order
};

// The MFIR of one call, or of a stretch of it.
struct CallGraph {
  RowId call = 0;
  std::string role;  // typical, slowest or chosen
  uint32_t steps_in_call = 0;
  uint32_t focus = 0;  // the step at which the first cause costs most
  std::vector<GraphStep> steps;
};

struct FoldedStack {
  std::vector<std::string> frames;
  double cycles = 0;
};

struct ExplainResult {
  RowId function_id = 0;
  std::string function;
  std::optional<RowId> chosen_call;
  std::string scenario;
  std::string state;  // in words
  std::string core;   // LLVM's name for it
  Host host;
  int runs = 0;
  bool was_core_shared = false;  // with its other thread, in those runs
  double ns_per_cycle = 0;       // an estimate
  double resolution_ns = 0;
  StatusTally checked;
  Distribution production;

  std::vector<ExplainedCall> calls;
  CycleSplit cycles;
  std::optional<double> measured_cycles;  // nothing if too few to time
  TopDown top_down;
  std::vector<CriticalWait> critical_path;         // the largest first
  std::vector<ExplainedInstruction> instructions;  // by address
  std::vector<ExplainedLine> lines;
  std::vector<ExplainedFunction> functions;  // the largest first
  std::vector<RankedCause> causes;           // likewise
  std::vector<NativeExperiment> experiments;
  std::vector<RootedStall> stalls;  // likewise
  std::optional<CallContrast> contrast;
  std::vector<CallGraph> graphs;    // if they were asked for
  std::vector<FoldedStack> stacks;  // likewise
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  // Of the model against the measurement. Nothing where the two are not of the same work.
  std::optional<double> model_error;
};

}  // namespace microflow
