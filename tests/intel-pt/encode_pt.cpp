// encode-pt OUTPUT THREAD FUNCTION INDEX START_NS DAMAGE OUTER PROGRAM [ARGUMENTS]
//
// Single-steps a call of OUTER, and writes its control flow as an Intel PT trace in a perf.data.
// The thread sleeps before each call of FUNCTION, so that they start 1.2 ms apart, and the one
// numbered INDEX at START_NS. DAMAGE is none; overflow or cut, which hit that call; or trap, which
// puts probes on the first instruction and the return of every call.
//
// It prints the true tree of every call of FUNCTION, worked out from the stack pointer.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "packet_writer.h"
#include "perf_data.h"
#include "stepper.h"

namespace microflow {
namespace {

constexpr uint64_t kInstructionNs = 100;
constexpr uint64_t kSpacingNs = 1200000;
constexpr uint64_t kTrapNs = 3000;

struct Scene {
  std::vector<Step> steps;
  uint64_t entry = 0;
  size_t index = 0;
  uint64_t start_ns = 0;
  std::string damage;

  bool calls_function(size_t step) const { return steps[step + 1].instruction.address == entry; }
  // The first and the last step of the chosen call.
  std::pair<size_t, size_t> chosen() const {
    size_t first = 0;
    for (size_t seen = 0; seen <= index; ++first)
      seen += steps.at(first + 1).instruction.address == entry ? 1 : 0;
    size_t last = first;
    while (steps.at(last + 1).stack_pointer <= steps[first].stack_pointer) ++last;
    return {first, last};
  }
};

// Returns when each step ended. Time passes only at instructions that make a packet, since a
// decoder can know nothing finer.
std::vector<uint64_t> encode(const Scene& scene, PacketWriter& writer) {
  const auto [first, last] = scene.chosen();
  const size_t middle = (first + last) / 2;
  const bool has_hole = scene.damage == "overflow";
  const size_t hole_from = scene.damage == "cut" ? 0
                           : has_hole            ? first + (last - first) / 4
                                                 : middle;
  uint64_t next_call_ns = scene.start_ns - scene.index * kSpacingNs;
  uint64_t now = next_call_ns - kSpacingNs;
  uint64_t owed = 0;
  uint64_t call_stack_pointer = 0;
  std::vector<uint64_t> times;
  for (size_t step = 0; step + 1 < scene.steps.size(); ++step) {
    const Instruction& instruction = scene.steps[step].instruction;
    const uint64_t next = scene.steps[step + 1].instruction.address;
    const bool is_traced = step < hole_from || step >= middle;
    if (step == middle && has_hole) {
      writer.recover_from_overflow(instruction.address, now);
    } else if (is_traced && (step == 0 || (step == middle && hole_from < middle))) {
      writer.begin(instruction.address, now);
    }
    if (scene.calls_function(step)) {
      if (now > next_call_ns) fail("a call takes over {} ns", kSpacingNs);
      if (is_traced) writer.enter_kernel(instruction.address, now);
      now = std::exchange(next_call_ns, next_call_ns + kSpacingNs);
      if (is_traced) writer.leave_kernel(instruction.address, now);
    }
    owed += kInstructionNs;
    const bool is_first = instruction.address == scene.entry;
    if (is_first) call_stack_pointer = scene.steps[step].stack_pointer;
    const bool is_last =
        instruction.flow == Flow::kReturn && scene.steps[step].stack_pointer == call_stack_pointer;
    if (scene.damage == "trap" && (is_first || is_last)) {
      writer.enter_kernel(instruction.address, now);
      writer.leave_kernel(kSteppingPage, now += kTrapNs);
      if (is_last) writer.execute(instruction, next, now);
      writer.enter_kernel(is_last ? next : kSteppingPage + instruction.length, now);
      writer.leave_kernel(next, now += kTrapNs);
    } else {
      if (makes_packet(instruction)) now += std::exchange(owed, 0);
      if (is_traced) writer.execute(instruction, next, now);
    }
    times.push_back(now);
  }
  writer.enter_kernel(scene.steps.back().instruction.address, now);
  return times;
}

void print_trees(const Scene& scene, const std::vector<uint64_t>& times, const Object& program) {
  struct Frame {
    size_t depth;
    std::string name;
    uint64_t stack_pointer;
    uint64_t start;
    uint64_t end = 0;
  };
  std::vector<Frame> frames;
  std::vector<size_t> open;
  for (size_t step = 0; step < times.size(); ++step) {
    const Step& next = scene.steps[step + 1];
    const auto symbols = program.symbols_at(next.instruction.address);
    if (!symbols.empty() && (!open.empty() || scene.calls_function(step))) {
      frames.push_back({open.size(), symbols.front().name, next.stack_pointer, times[step]});
      open.push_back(frames.size() - 1);
    }
    for (; !open.empty() && frames[open.back()].stack_pointer < next.stack_pointer;
         open.pop_back()) {
      frames[open.back()].end = times[step];
    }
    if (!open.empty() || frames.empty()) continue;
    std::vector<std::string> items;
    items.reserve(frames.size());
    for (const Frame& frame : frames) {
      items.push_back(fmt::format(R"({{"depth":{},"name":"{}","start":{},"end":{},"gap":false}})",
                                  frame.depth, frame.name, frame.start - frames[0].start,
                                  frame.end - frames[0].start));
    }
    fmt::print("[{}]\n", join(items, ","));
    frames.clear();
  }
}

void encode_command(const std::vector<std::string>& words) {
  const std::string path = std::filesystem::canonical(words.at(7));
  const Object program(std::make_shared<ElfFile>(open_file(path), path));
  const auto address_of = [&](const std::string& name) {
    return find_symbols(program.file(), name).at(0).address;
  };
  const Scene scene{step_through({words.begin() + 7, words.end()}, program, address_of(words[6])),
                    address_of(words[2]), std::stoul(words[3]), std::stoul(words[4]), words[5]};
  PacketWriter writer;
  const std::vector<uint64_t> times = encode(scene, writer);
  std::ofstream(words[0], std::ios::binary)
      << as_text(wrap_in_perf_data(writer.packets(), program.file(), std::stoul(words[1]),
                                   times.front() - kSpacingNs, times.back()));
  print_trees(scene, times, program);
}

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) try {
  microflow::encode_command({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
