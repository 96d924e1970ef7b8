#include "paths/tree/call_tree.h"

#include "../property.h"
#include "paths/tree/divergence.h"
#include "paths/tree/path_cut.h"

namespace microflow {
namespace {

// Simulates a thread that runs made-up functions. It records the branches that a trace would show,
// and the frames that the call tree should then have.
class MadeUpThread {
 public:
  static constexpr size_t kRoutines = 6;

  MadeUpThread() {
    for (size_t index = 0; index < kRoutines; ++index)
      routines_.at(index) = {fmt::format("f{}", index), (index + 1) << 20, "program"};
  }

  CodePlace place(size_t routine, uint64_t offset = 0) const {
    return {routines_.at(routine).start + offset, &routines_.at(routine)};
  }
  void branch(BranchKind kind, CodePlace from, CodePlace to) {
    branches.push_back({kind, now += 10, from, to});
  }
  // Simulates a call of `routine`, which makes random calls to f2 through f5, possibly recursive.
  void make_random_call(CodePlace site, size_t routine, int depth) {
    branch(BranchKind::kCall, site, place(routine));
    const size_t frame = frames.size();
    frames.push_back({depth, routines_.at(routine).symbol, now});
    uint64_t offset = 8;
    for (int calls = depth < 4 ? pick(0, 4) : 0; calls > 0; --calls, offset += 64) {
      if (pick(0, 2) == 0)
        branch(BranchKind::kJump, place(routine, offset), place(routine, offset + 8));
      make_random_call(place(routine, offset + 16), pick<size_t>(2, kRoutines), depth + 1);
    }
    branch(BranchKind::kReturn, place(routine, offset), {site.address + 5, site.routine});
    frames[frame].end = now;
  }
  // Simulates a call of f1, which loops and then either calls f2 or jumps past that call.
  void make_looping_call(int turns, int helper_calls) {
    branch(BranchKind::kCall, place(0, 8), place(1));
    for (int turn = 0; turn < turns; ++turn) branch(BranchKind::kJump, place(1, 16), place(1, 4));
    if (helper_calls == 0) branch(BranchKind::kJump, place(1, 32), place(1, 64));
    if (helper_calls > 0) branch(BranchKind::kCall, place(1, 48), place(2));
    if (helper_calls > 0) branch(BranchKind::kReturn, place(2, 4), place(1, 53));
    branch(BranchKind::kReturn, place(1, 64), place(0, 13));
  }

  CallTree tree() const {
    CallTreeBuilder builder;
    for (const Branch& each : branches) builder.add(each);
    return std::move(builder).finish();
  }
  CallWindow window() const { return {place(1).address, "f1", 0, now, 0}; }

  std::vector<Branch> branches;
  std::vector<PathFrame> frames;
  int64_t now = -10;

 private:
  std::array<Routine, kRoutines> routines_;
};

// Returns whether each frame lies within its parent and starts after its earlier siblings end.
bool is_well_nested(const std::vector<PathFrame>& frames) {
  std::vector<std::pair<int64_t, int64_t>> room = {{INT64_MIN, INT64_MAX}};
  for (const PathFrame& frame : frames) {
    if (frame.depth >= std::ssize(room)) return false;
    room.resize(frame.depth + 1);
    auto& [from, to] = room.back();
    if (frame.start < from || frame.end < frame.start || frame.end > to) return false;
    from = frame.end;
    room.emplace_back(frame.start, frame.end);
  }
  return true;
}

PROPERTY(CallTree, AWholeTraceGivesTheTrueTree, ()) {
  MadeUpThread thread;
  thread.make_random_call(thread.place(0, 8), 1, 0);
  const CallTree tree = thread.tree();
  const CallPath path =
      cut_path(tree, find_call(tree, thread.window()).value(), thread.window(), 0);
  RC_ASSERT(path.frames == thread.frames);
  RC_ASSERT(path.coverage == 1);
}

PROPERTY(CallTree, AHoleIsMarkedAndTakenOffTheCoverage, ()) {
  MadeUpThread thread;
  thread.make_random_call(thread.place(0, 8), 1, 0);
  std::vector<Branch>& branches = thread.branches;
  RC_PRE(branches.size() > 3);
  const auto first = branches.begin() + pick<ptrdiff_t>(1, std::ssize(branches) - 2);
  const auto after = first + pick<ptrdiff_t>(1, branches.end() - first);
  const int64_t hidden = after->time - std::prev(first)->time;
  branches.insert(branches.erase(first, after), {BranchKind::kOverflow});

  const CallTree tree = thread.tree();
  const CallPath path =
      cut_path(tree, find_call(tree, thread.window()).value(), thread.window(), 0);
  RC_ASSERT(is_well_nested(path.frames));
  RC_ASSERT(std::ranges::count(path.frames, "the trace overflowed", &PathFrame::name) == 1);
  RC_ASSERT(std::llround((1 - path.coverage) * static_cast<double>(thread.now)) == hidden);
}

PROPERTY(CallTree, EvenNonsenseGivesBalancedPaths, ()) {
  MadeUpThread thread;
  const auto anywhere = [&] {
    return thread.place(pick<size_t>(0, MadeUpThread::kRoutines), 8 * pick<uint64_t>(0, 3));
  };
  for (int count = pick(1, 60); count > 0; --count) {
    thread.now -= 10 * pick<int64_t>(0, 2);
    thread.branch(static_cast<BranchKind>(pick(0, 3) == 0 ? pick(3, 8) : pick(0, 3)), anywhere(),
                  anywhere());
  }
  const CallTree tree = thread.tree();
  CallWindow window = thread.window();
  window.start = pick<int64_t>(0, 200);
  window.end = window.start + pick(1, 400);
  window.slack = pick(0, 100);
  if (const auto call = find_call(tree, window)) {
    const CallPath path = cut_path(tree, *call, window, pick(0, 100));
    RC_ASSERT(is_well_nested(path.frames));
    RC_ASSERT(path.frames.at(call_frame_of(path)).name == "f1");
    RC_ASSERT(path.coverage >= 0 && path.coverage <= 1);
  }
}

TEST(CallTree, FramesPastTheLimitBecomeAGap) {
  MadeUpThread thread;
  thread.branch(BranchKind::kCall, thread.place(0, 8), thread.place(1));
  for (size_t call = 0; call < 2 * kMaxPathFrames; ++call) {
    thread.branch(BranchKind::kCall, thread.place(1, 8 * call), thread.place(2));
    thread.branch(BranchKind::kReturn, thread.place(2), thread.place(1, 8 * call + 5));
  }
  thread.branch(BranchKind::kReturn, thread.place(1, 16 * kMaxPathFrames), thread.place(0, 13));
  const CallTree tree = thread.tree();
  const CallPath path =
      cut_path(tree, find_call(tree, thread.window()).value(), thread.window(), 0);
  EXPECT_EQ(path.frames.size(), kMaxPathFrames + 2);
  EXPECT_TRUE(path.frames.back().is_gap);
  EXPECT_NEAR(path.coverage, 0.5, 0.001);
}

std::string divergence_of(std::pair<int, int> slow, std::pair<int, int> typical) {
  MadeUpThread ours;
  MadeUpThread theirs;
  ours.make_looping_call(slow.first, slow.second);
  theirs.make_looping_call(typical.first, typical.second);
  const CallTree a = ours.tree();
  const CallTree b = theirs.tree();
  return describe_divergence({a, a.nodes.at(1)}, TracedCall{b, b.nodes.at(1)},
                             [](CodePlace) { return ""; });
}

TEST(Divergence, NamesTheLoopOrTheFork) {
  EXPECT_EQ(divergence_of({3, 0}, {3, 0}), "It takes the same branches as a typical call.");
  EXPECT_EQ(divergence_of({900, 0}, {3, 0}),
            "The loop at f1+0x10 repeats 900 times, against 3 in a typical call.");
  EXPECT_EQ(divergence_of({3, 1}, {3, 0}),
            "It leaves a typical call's path at f1+0x20. f1+0x30 calls f2 1 time, and never in a "
            "typical call.");
}

}  // namespace
}  // namespace microflow
