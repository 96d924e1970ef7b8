#include "why/handler_finder.h"

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"

namespace microflow {
namespace {

// A frame that has come back fewer times is taken never to return.
constexpr int kLeastReturns = 2;
// A wait that is further below its loop is a handler's own.
constexpr size_t kDeepestIdleWait = 8;

bool is_lock(const LoopFrame* frame) {
  return frame->name.find("mutex") != std::string::npos ||
         frame->name.find("rwlock") != std::string::npos;
}

}  // namespace

void HandlerFinder::add(const LoopSample& sample) {
  const auto weight_ns = static_cast<double>(sample.weight_ns);
  ThreadPath& thread = threads_[sample.thread];
  std::vector<Node*> path;
  Node* node = &nodes_.front();
  for (const LoopFrame* frame : sample.stack) {
    Node*& callee = node->callees[frame];
    if (callee == nullptr) callee = &nodes_.emplace_back(Node{frame});
    path.push_back(node = callee);
    node->process = sample.process;
    (sample.is_blocked ? node->blocked_ns : node->running_ns) += weight_ns;
    if (sample.is_blocked && sample.weight_ns > 4 * kMillisecond) node->long_waits_ns += weight_ns;
    node->returns += static_cast<int>(thread.left.erase(node));
  }
  thread.left.insert(std::ranges::mismatch(thread.current, path).in1, thread.current.end());
  thread.current = path;

  // A saturated server polls without ever blocking.
  const std::string& call = sample.system_call;
  if (starts_with_any(call, {"epoll_wait", "epoll_pwait", "poll", "ppoll", "select", "pselect",
                             "accept", "io_uring_enter"}) ||
      (sample.is_blocked && (call == "read" || call.starts_with("recv")))) {
    node->wait = Wait::kForInput;
  } else if (sample.is_blocked &&
             starts_with_any(call, {"futex", "nanosleep", "clock_nanosleep"}) &&
             std::ranges::none_of(sample.stack, is_lock)) {
    node->wait = Wait::kForAnything;
  }
}

// The shortest way down from a loop to a wait for work.
std::vector<const HandlerFinder::Node*> HandlerFinder::idle_path(const Node& loop) {
  std::deque<std::vector<const Node*>> paths;
  for (const auto& [frame, callee] : loop.callees) {
    if (callee->returns >= kLeastReturns) paths.push_back({callee});
  }
  for (; !paths.empty() && paths.front().size() <= kDeepestIdleWait; paths.pop_front()) {
    std::vector<const Node*> path = paths.front();
    // A handler may sleep too, but it does other things as well.
    const bool only_waits = path.front()->blocked_ns > 4 * path.front()->running_ns;
    if (path.back()->wait == Wait::kForInput ||
        (path.back()->wait == Wait::kForAnything && only_waits))
      return path;
    for (const auto& [frame, callee] : path.back()->callees)
      paths.emplace_back(path).push_back(callee);
  }
  return {};
}

void HandlerFinder::find_loops(const Node& node, std::vector<Loop>& loops) {
  std::vector<const Node*> frames = idle_path(node);
  frames.push_back(&node);
  Loop loop;
  for (const Node* frame : frames) {
    for (const auto& [function, callee] : frame->callees) {
      if (frame == &node && callee->returns < kLeastReturns) {
        find_loops(*callee, loops);
      } else if (callee->returns >= kLeastReturns && std::ranges::count(frames, callee) == 0 &&
                 function->kind < FrameKind::kRuntime && !function->id.empty()) {
        loop.running_ns += callee->running_ns;
        loop.handlers.push_back(callee);
      }
    }
  }
  loops.push_back(std::move(loop));
}

// In a stripped program, a handler without a name often just passes the request on to one with.
const HandlerFinder::Node& HandlerFinder::behind_wrappers(const Node& handler) {
  constexpr double kMost = 0.75;
  const Node* node = &handler;
  while (node->frame->kind == FrameKind::kUnnamed) {
    const auto main = std::ranges::find_if(node->callees, [&](const auto& each) {
      return each.second->running_ns > kMost * handler.running_ns &&
             each.second->long_waits_ns >= kMost * handler.long_waits_ns;
    });
    if (main == node->callees.end()) return handler;
    node = main->second;
  }
  return node->frame->kind == FrameKind::kNamed ? *node : handler;
}

std::vector<FoundHandler> HandlerFinder::handlers(size_t most) const {
  // Loops with less than this share of the busiest one's work do housekeeping.
  constexpr double kLeastOfBusiestLoop = 0.15;
  constexpr double kLeastOfBusiestHandler = 0.02;
  std::vector<Loop> loops;
  find_loops(nodes_.front(), loops);
  const double busiest_ns = std::ranges::max_element(loops, {}, &Loop::running_ns)->running_ns;
  std::vector<FoundHandler> found;
  for (const Loop& loop : loops) {
    if (loop.running_ns < kLeastOfBusiestLoop * busiest_ns) continue;
    for (const Node* handler : loop.handlers) {
      const Node& node = behind_wrappers(*handler);
      auto same = std::ranges::find(found, node.frame, &FoundHandler::frame);
      if (same == found.end()) same = found.insert(same, {node.frame, node.process});
      same->weight_ns += node.weight_ns();
    }
  }
  std::ranges::stable_sort(found, std::greater(), &FoundHandler::weight_ns);
  found.resize(std::min(found.size(), most));
  while (!found.empty() && found.back().weight_ns <= kLeastOfBusiestHandler * found[0].weight_ns)
    found.pop_back();
  return found;
}

}  // namespace microflow
