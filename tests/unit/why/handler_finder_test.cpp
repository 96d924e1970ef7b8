#include "why/handler_finder.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace microflow {
namespace {

using Names = std::vector<std::string>;

// Each line is a stack such as "main loop !epoll_wait", where `!` marks the system call in which
// the thread is blocked. A name that starts with 0x has no symbol. Each thread repeats its lines.
Names handlers_of(const std::vector<Names>& threads) {
  std::map<std::string, LoopFrame> frames;
  HandlerFinder finder;
  for (int round = 0; round < 20; ++round) {
    for (pid_t thread = 0; thread < std::ssize(threads); ++thread) {
      for (const std::string& line : threads[thread]) {
        LoopSample sample{1, thread, {}, 1000000};
        for (const std::string_view word : split(line, ' ')) {
          const std::string name(word);
          sample.is_blocked = word.starts_with('!');
          sample.system_call = sample.is_blocked ? name.substr(1) : "";
          const FrameKind kind = sample.is_blocked        ? FrameKind::kRuntime
                                 : word.starts_with("0x") ? FrameKind::kUnnamed
                                                          : FrameKind::kNamed;
          sample.stack.push_back(&(frames[name] = {name, name, kind}));
        }
        finder.add(sample);
      }
    }
  }
  Names names;
  for (const FoundHandler& handler : finder.handlers(4)) names.push_back(handler.frame->name);
  return names;
}

TEST(HandlerFinder, TakesTheCalleesOfFramesThatWaitForWork) {
  EXPECT_EQ(handlers_of({{"main run", "main run poll_once !epoll_wait", "main run poll_once serve",
                          "main run poll_once serve parse", "main run poll_once flush"}}),
            (Names{"serve", "flush"}));
}

TEST(HandlerFinder, TakesTheCalleesOfABusyLoop) {
  EXPECT_EQ(handlers_of({{"main spin", "main spin", "main spin on_tick send"}}), Names{"on_tick"});
}

TEST(HandlerFinder, DoesNotTakeAHandlersOwnWaitForTheLoops) {
  EXPECT_EQ(handlers_of({{"main receive !epoll_wait", "main query plan",
                          "main query update lock sleep !epoll_wait"}}),
            Names{"query"});
}

TEST(HandlerFinder, LooksBehindWrappersWithoutNames) {
  EXPECT_EQ(handlers_of({{"main !poll", "main 0x10 0x20 serve", "main 0x10 0x20 serve parse"}}),
            Names{"serve"});
  EXPECT_EQ(handlers_of({{"main !poll", "main 0x10 get", "main 0x10 set"}}), Names{"0x10"});
}

TEST(HandlerFinder, LeavesOutThreadsThatOnlyKeepHouse) {
  Names worker(10, "start worker serve");
  worker.emplace_back("start worker pop !futex");
  EXPECT_EQ(handlers_of({worker, {"start janitor !nanosleep", "start janitor sweep"}}),
            Names{"serve"});
}

}  // namespace
}  // namespace microflow
