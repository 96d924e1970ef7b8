// Finds a server's request handlers in samples of its threads' stacks.
//
// A frame belongs to a thread's loop if it never returns, or if it is on the stack while the thread
// waits for work. The functions that the loop calls are its handlers.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/stack_times.h"

namespace microflow {

struct LoopFrame {
  std::string id;  // the same for all frames of one function, and what `record -e` takes for it
  std::string name;
  FrameKind kind = FrameKind::kNamed;
};

struct LoopSample {
  pid_t process = 0;
  pid_t thread = 0;
  std::vector<const LoopFrame*> stack;  // outermost first; equal functions are equal pointers
  int64_t weight_ns = 0;
  bool is_blocked = false;
  std::string system_call;
};

struct FoundHandler {
  const LoopFrame* frame = nullptr;
  pid_t process = 0;  // one that runs it
  double weight_ns = 0;
};

class HandlerFinder {
 public:
  // Each thread's samples must come in order of time.
  void add(const LoopSample& sample);
  // The busiest first.
  std::vector<FoundHandler> handlers(size_t most) const;

 private:
  enum class Wait : uint8_t { kNone, kForInput, kForAnything };

  // A function on one path.
  struct Node {
    const LoopFrame* frame = nullptr;
    std::map<const LoopFrame*, Node*> callees;
    pid_t process = 0;
    double running_ns = 0;
    double blocked_ns = 0;
    double long_waits_ns = 0;
    int returns = 0;          // how often a thread came back to it after it had left
    Wait wait = Wait::kNone;  // of the samples that end here

    // Waiting counts for only so much, or a function that just sleeps would look busy.
    double weight_ns() const { return running_ns + std::min(blocked_ns, 3 * running_ns); }
  };

  struct ThreadPath {
    std::vector<Node*> current;
    std::set<const Node*> left;
  };

  struct Loop {
    double running_ns = 0;
    std::vector<const Node*> handlers;
  };

  static std::vector<const Node*> idle_path(const Node& loop);
  static void find_loops(const Node& node, std::vector<Loop>& loops);
  static const Node& behind_wrappers(const Node& handler);

  std::deque<Node> nodes_ = std::deque<Node>(1);
  std::map<pid_t, ThreadPath> threads_;
};

}  // namespace microflow
