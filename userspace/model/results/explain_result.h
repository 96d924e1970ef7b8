// The result of `explain`. Unless their names say otherwise, cycles and counts come from the CPU
// model and are means per call.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model/results/replay_result.h"
#include "model/source_frame.h"

namespace microflow {

// An index into ExplainResult::instructions.
using CodeIndex = uint32_t;

// Cycles, divided by what the core's commit stage was doing in them.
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
  std::string variable;             // the variable that it reads or writes, if known
  std::string struct_name;          // the user's struct that this is in
  // An index into ExplainResult::lines. For library code, the line that runs it most often.
  uint32_t line = 0;
  bool is_library = false;

  double executions = 0;
  CycleSplit cycles;
  double cache_misses = 0;
  double tlb_misses = 0;
  double mispredictions = 0;
  // Production's timer samples: those that landed on it, and those that its own time caused.
  double landed_samples = 0;
  double samples = 0;

  std::string mnemonic() const { return text.substr(0, text.find(' ')); }
  std::string source() const { return frames.back().position(); }
};

// One of the user's own source lines, with the library code that it calls or inlines. Without debug
// information, each instruction counts as a separate line.
struct ExplainedLine {
  SourceFrame frame;
  std::string place;  // "file.c:12", or the label of its instruction
  std::string text;   // the line's text, if the source file is available
  CycleSplit cycles;
  double samples = 0;  // of production's timer
};

struct ExplainedFunction {
  std::string name;
  CycleSplit cycles;  // with library code, but without the user's other functions
};

// Where production's timer found the function.
struct ProductionSamples {
  uint64_t count = 0;      // in code that the explained calls run
  uint64_t elsewhere = 0;  // in other code
  bool is_unprobed = false;
};

// How the calls use one of the user's own structs.
struct StructUse {
  struct Member {
    std::string name;
    uint64_t offset = 0;
    uint64_t size = 0;
    double accesses = 0;
  };

  std::string name;
  uint64_t size = 0;
  std::vector<Member> members;
  double lines = 0;       // the cache lines through which it is read or written
  double used_bytes = 0;  // of those lines, by any access of the call
  double cycles = 0;      // of the instructions that access it

  uint64_t touched_size() const {
    uint64_t sum = 0;
    for (const Member& member : members) sum += member.accesses > 0 ? member.size : 0;
    return std::min(sum, size);
  }
};

// What some mispredictions cost, as shares of the call's time. The three add up to the gain from
// predicting them.
struct MispredictionCost {
  double direct = 0;  // refilling the pipeline once the branch has resolved
  // These two are hidden from a profile, which charges them to other instructions.
  double lost_overlap = 0;  // the work after the branch cannot start until then
  double wrong_path = 0;    // it is negative if that fetches what the right path needs

  double hidden() const { return lost_overlap + wrong_path; }
};

// What all of a call's wrong paths take.
struct WrongPathTotals {
  double count = 0;
  double instructions = 0;
  double loads = 0;
  double stores = 0;
  double lines = 0;
  double useful_lines = 0;
  double evicted_lines = 0;  // that the right path then missed
  double code_lines = 0;
  double page_walks = 0;
  double overwritten_returns = 0;
  MispredictionCost cost;
};

// The total cycles that the critical path spends in one type of wait.
struct CriticalWait {
  std::string wait;
  std::string kind;
  double cycles = 0;
};

// The time that a change saved on the real CPU, as a fraction of the call's time.
struct MeasuredGain {
  double value = 0;
  std::optional<std::pair<double, double>> interval;  // the 95% interval across runs
};

// An instruction on the critical path that waits for a resource held by another instruction.
struct DelayedInstruction {
  CodeIndex instruction = 0;
  // How many iterations after the resource's holder it runs, if both are in the same loop.
  std::optional<int64_t> iterations_later;
};

struct RankedCause {
  std::string kind;
  CodeIndex instruction = 0;  // the instruction that contributes most to this cause
  uint32_t line = 0;          // the user's line that runs it
  std::string library_call;   // "orders.find", if the cause is mostly in that
  std::string struct_name;    // of the data, for a cache miss and the kind "layout"
  std::string what;           // "cache misses on node->next at list.c:12"
  std::string remedy;         // the hypothetical fix, such as "those loads hit"
  double predicted_gain = 0;
  std::optional<MeasuredGain> measured_gain;
  std::string experiment;  // the experiment on the real CPU, or why none was possible
  // For contention on a port: the delayed instruction, if it is on another line or in a later
  // iteration.
  std::optional<DelayedInstruction> delayed;
  std::optional<MispredictionCost> misprediction;
  // The gain of an experiment that removes this cause and others, if that is under the prediction.
  std::optional<double> measured_bound;

  // By the best evidence that there is.
  double gain() const {
    return measured_gain ? measured_gain->value : measured_bound.value_or(predicted_gain);
  }
};

// A change to the machine's state before each call, applied both on the real CPU and in the model.
struct NativeExperiment {
  std::string change;
  double predicted_gain = 0;
  MeasuredGain measured_gain;
};

// An instruction that stalls commit, with its root cause. The root is the instruction most often
// reached by following the stalled instruction's waits backwards.
struct RootedStall {
  CodeIndex instruction = 0;
  double cycles = 0;
  CodeIndex root = 0;
  std::string wait;
  std::string kind;
  std::string resource;  // the resource that the root held, if any
  double share = 0;      // the fraction of the stall's cycles that have this root
  // How many iterations earlier the root ran in the longest such stall, if both instructions are in
  // the same loop.
  std::optional<int64_t> iterations_earlier;
};

struct ExplainedCall {
  RowId id = 0;
  uint64_t instructions = 0;
  uint64_t modelled_instructions = 0;  // fewer if only its beginning was modelled
  double weight = 0;  // its weight in the means; 0 if it serves only for comparison
  double model_cycles = 0;
  double measured_cycles = 0;
  std::optional<double> production_ns;

  bool is_cut() const { return modelled_instructions < instructions; }
};

// A comparison of the slow calls, or of the call chosen with --call, with typical calls.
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

// The last thing that a step waited for before it reached one pipeline stage.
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
  std::optional<CodeIndex> loop;  // the first instruction of the innermost loop
  uint32_t iteration = 0;         // from 1
  std::optional<Address> data_address;
  std::vector<const char*> events;  // such as "data-dram" and "mispredict"
  CycleSplit cycles;
  std::optional<uint32_t> root_step;  // the root cause, if this step stalled commit
  const char* root_wait = "";
  std::vector<GraphEdge> edges;  // one for each stage, in order
};

// The mean number of entries in use, from `cycle` until the next sample's.
struct Occupancy {
  static constexpr std::array kNames = {"window",      "scheduler",    "load_queue",
                                        "store_queue", "miss_buffers", "wrong_path"};

  uint32_t cycle = 0;
  std::array<double, kNames.size()> entries{};
};

// What the core did between dispatching a mispredicted branch and resolving it.
struct WrongPathUse {
  uint32_t branch = 0;  // its step
  uint32_t began = 0;
  uint32_t resolved = 0;
  uint32_t instructions = 0;  // each takes an entry in the window
  uint32_t loads = 0;         // likewise in the load queue
  uint32_t stores = 0;
  uint32_t lines = 0;         // of data that it fetched, each with a miss buffer
  uint32_t useful_lines = 0;  // those that the right path then wanted
  uint32_t code_lines = 0;
  uint32_t page_walks = 0;
  uint32_t overwritten_returns = 0;  // entries of the return stack
};

// The dependency graph (MFIR) of one call, or of a part of it.
struct CallGraph {
  RowId call = 0;
  std::string role;  // typical, slowest or chosen
  uint32_t steps_in_call = 0;
  uint32_t focus = 0;  // the step at which the largest cause costs most
  std::vector<GraphStep> steps;
  std::vector<WrongPathUse> wrong_paths;  // of those steps
  std::vector<Occupancy> occupancy;       // over the whole call
  Occupancy capacity;
};

struct FoldedStack {
  std::vector<std::string> frames;
  double cycles = 0;
};

// Where the cycles moved between the recorded build and another. They are the critical path's, by
// the line that is to blame for each wait.
struct BuildShift {
  struct Kind {
    std::string kind;
    std::array<double, 2> cycles{};  // before and after

    double change() const { return cycles[1] - cycles[0]; }
  };
  struct Line {
    std::array<std::string, 2> places;  // either is empty if that build has no such line
    std::string text;                   // in the new build
    bool has_other_code = false;
    std::array<double, 2> cycles{};
    std::vector<Kind> kinds;  // the largest change first

    double change() const { return cycles[1] - cycles[0]; }
  };

  std::string binary;
  std::array<double, 2> model_cycles{};
  std::optional<MeasuredGain> measured_gain;  // from timing the builds in turns
  std::vector<Line> lines;                    // the largest change first
  std::vector<Kind> kinds;                    // likewise
};

struct ExplainResult {
  RowId function_id = 0;
  std::string function;
  std::optional<RowId> chosen_call;
  std::string scenario;
  std::string state;                                         // in words
  std::string core;                                          // LLVM's name for the CPU core
  std::vector<std::pair<const char*, uint32_t>> parameters;  // of the core, as measured
  Host host;
  int runs = 0;
  bool was_core_shared = false;  // whether the sibling hardware thread was busy
  double ns_per_cycle = 0;       // an estimate
  double resolution_ns = 0;
  StatusTally checked;
  Distribution production;

  std::vector<ExplainedCall> calls;
  CycleSplit cycles;
  std::optional<double> measured_cycles;  // nullopt if the call is too short to time
  TopDown top_down;
  std::vector<CriticalWait> critical_path;         // the largest first
  std::vector<ExplainedInstruction> instructions;  // by address
  std::vector<ExplainedLine> lines;
  std::vector<ExplainedFunction> functions;  // the largest first
  std::vector<RankedCause> causes;           // the largest first
  std::vector<RankedCause> contradicted;     // by an experiment, and so not among `causes`
  std::vector<NativeExperiment> experiments;
  std::vector<StructUse> structs;  // the most cycles first
  WrongPathTotals wrong_paths;
  std::optional<ProductionSamples> samples;  // if there are enough
  std::optional<BuildShift> shift;           // with --binary, whose build all the rest is of
  std::vector<RootedStall> stalls;           // the largest first
  std::optional<CallContrast> contrast;
  std::vector<CallGraph> graphs;    // if they were asked for
  std::vector<FoldedStack> stacks;  // if they were asked for
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  // The model's relative error against the measured cycles. It is nullopt if there is no
  // measurement, or if only part of a call was modelled.
  std::optional<double> model_error;

  // The user's line for an instruction.
  const std::string& place_of(CodeIndex index) const {
    return lines[instructions[index].line].place;
  }
};

}  // namespace microflow
