#include "record/tail/frame_tree.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "binary/elf/function_name.h"
#include "binary/functions/library_code.h"

namespace microflow {
namespace {

constexpr size_t kMostStoredFrames = 200000;
constexpr size_t kLongestFrameName = 512;

}  // namespace

std::string address_name(const Object& object, uint64_t address) {
  return fmt::format("{}+{:#x}", base_name(object.file().path()), address);
}

StackFrame frame_of_symbol(const CodeSite& site) {
  const bool is_runtime = is_runtime_file(site.in_file.path);
  StackFrame frame{.kind = is_runtime ? FrameKind::kRuntime : FrameKind::kUnnamed};
  if (!site.object || site.function == 0) {
    frame.function = site.in_file.path.empty() ? "[generated code]" : base_name(site.in_file.path);
    return frame;
  }
  frame.function = frame.probe_name = address_name(*site.object, site.function);
  const std::span symbols = site.object->symbols_at(site.function);
  if (symbols.empty()) return frame;
  // Among aliases, the shortest name is usually the public one.
  const FunctionSymbol& symbol = *std::ranges::min_element(
      symbols, {}, [](const FunctionSymbol& each) { return each.name.size(); });
  frame.function = parse_symbol(symbol.name).plain;
  frame.kind =
      is_runtime || is_runtime_name(frame.function) ? FrameKind::kRuntime : FrameKind::kNamed;
  // Another file may have a local symbol of the same name.
  if (!symbol.is_local) frame.probe_name = symbol.name;
  return frame;
}

const std::vector<StackFrame>& FrameTree::frames_at(const CodeSite& site) {
  std::vector<StackFrame>& frames = named_[&site];
  if (!frames.empty()) return frames;
  frames = {frame_of_symbol(site)};
  if (!site.object || is_runtime_file(site.in_file.path)) return frames;
  try {
    CodeOrigins& origins = origins_.try_emplace(site.object.get(), *site.object).first->second;
    const std::vector<SourceFrame> inlined = origins.frames_at(site.address);
    frames.front().source = inlined.front().position();
    if (inlined.front().function.ends_with("@plt"))
      frames.front() = {0, inlined.front().function, "", FrameKind::kRuntime};
    for (const SourceFrame& each : std::span(inlined).subspan(1)) {
      frames.push_back({0, each.function, each.position(),
                        is_runtime_name(each.function) ? FrameKind::kRuntime : FrameKind::kNamed,
                        each.function});
    }
  } catch (const Error&) {
    // Odd debug information is no reason to end a recording.
  }
  return frames;
}

RowId FrameTree::add_frame(size_t function, RowId caller, const StackFrame& frame) {
  const std::string name = frame.function.substr(0, kLongestFrameName);
  const auto [id, is_new] =
      ids_.try_emplace({function, caller, name, frame.source}, static_cast<RowId>(ids_.size() + 1));
  if (is_new) {
    new_frames_[function].frames[id->second] = {caller, name, frame.source, frame.kind,
                                                frame.probe_name};
  }
  return id->second;
}

RowId FrameTree::add(size_t function, const SampledStack& stack, size_t root) {
  if (ids_.size() >= kMostStoredFrames) return 0;
  RowId id = 0;
  for (size_t position = root; position < stack.user.size(); ++position) {
    // A JIT's functions cannot be told apart, so one frame stands for all that call each other.
    if (position > root && stack.user[position] == stack.user[position - 1] &&
        !stack.user[position]->object)
      continue;
    for (const StackFrame& frame : frames_at(*stack.user[position]))
      id = add_frame(function, id, frame);
  }
  for (auto address = stack.kernel.rbegin(); address != stack.kernel.rend(); ++address) {
    const std::string name(kernel_.function_at(*address));
    // What follows is the scheduler itself, and our own program.
    if (name.empty() || starts_with_any(name, {"schedule", "__schedule", "bpf_trace_run"})) break;
    if (!starts_with_any(name, {"entry_SYSCALL", "do_syscall", "x64_sys_call"}))
      id = add_frame(function, id, {0, name, "", FrameKind::kKernel});
  }
  return id;
}

}  // namespace microflow
