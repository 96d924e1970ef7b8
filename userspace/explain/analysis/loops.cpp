#include "explain/analysis/loops.h"

namespace microflow {
namespace {

// For each loop header, by InstructionIndex, the set of instructions in its loop. The entry of any
// other instruction is empty.
using LoopBodies = std::vector<std::vector<bool>>;

// Divides a stack that the user of this class holds into one section for each function activation,
// so that recursion is not mistaken for a loop.
class Activations {
 public:
  size_t base() const { return bases_.empty() ? 0 : bases_.back(); }

  // Returns the height that the stack should have after that instruction.
  size_t follow(const Instruction& instruction, size_t height) {
    if (instruction.is_call()) bases_.push_back(height);
    if (instruction.flow != Flow::kReturn || bases_.empty()) return height;
    height = bases_.back();
    bases_.pop_back();
    return height;
  }

 private:
  std::vector<size_t> bases_;
};

LoopBodies find_loop_bodies(const DecodedCall& call) {
  struct Visit {
    InstructionIndex instruction;
    uint32_t outer_height;  // the instruction's height in a recursive caller, or 0
  };
  const size_t count = call.instructions.size();
  LoopBodies bodies(count);
  std::vector<Visit> path;
  std::vector<uint32_t> heights(count);  // each instruction's position on `path`, from 1
  const auto leave = [&] {
    const Visit last = path.back();
    path.pop_back();
    heights[last.instruction] = last.outer_height;
    return last.instruction;
  };
  Activations activations;
  for (const InstructionIndex instruction : call.steps) {
    if (const uint32_t height = heights[instruction]; height > activations.base()) {
      bodies[instruction].resize(count);
      while (path.size() >= height) bodies[instruction][leave()] = true;
    }
    path.push_back({instruction, heights[instruction]});
    heights[instruction] = path.size();
    const size_t height =
        activations.follow(call.instructions[instruction].instruction, path.size());
    while (path.size() > height) leave();
  }
  return bodies;
}

}  // namespace

std::vector<LoopPosition> find_loop_positions(const DecodedCall& call) {
  const LoopBodies bodies = find_loop_bodies(call);
  std::vector<LoopPosition> positions;
  positions.reserve(call.steps.size());
  std::vector<LoopPosition> open;
  Activations activations;
  for (const InstructionIndex instruction : call.steps) {
    const auto is_own = [&] { return open.size() > activations.base(); };
    while (is_own() && !bodies[open.back().start][instruction]) open.pop_back();
    // Look for this header among all the open loops, not only the innermost. If a jump leads into
    // the middle of a loop, an inner loop's body may contain the outer loop's header.
    size_t height = open.size();
    while (height > activations.base() && open[height - 1].start != instruction) --height;
    if (height > activations.base()) {
      open.resize(height);
      ++open.back().iteration;
    } else if (!bodies[instruction].empty()) {
      open.push_back({instruction, 1});
    }
    positions.push_back(open.empty() ? LoopPosition() : open.back());
    open.resize(activations.follow(call.instructions[instruction].instruction, open.size()));
  }
  return positions;
}

}  // namespace microflow
