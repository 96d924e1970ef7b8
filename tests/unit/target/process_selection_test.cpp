#include "target/process_selection.h"

#include <gtest/gtest.h>

namespace microflow {
namespace {

using Kind = ProcessSelector::Kind;

TEST(ProcessSelection, ACgroupHoldsThoseBelowIt) {
  EXPECT_EQ(match_cgroup({Kind::kCgroup, "/sys/fs/cgroup/a/b/"}, "/a/b/c"), "/a/b");
  EXPECT_EQ(match_cgroup({Kind::kCgroup, "a"}, "/a"), "/a");
  EXPECT_FALSE(match_cgroup({Kind::kCgroup, "/a/b"}, "/a/bc"));
  EXPECT_FALSE(match_cgroup({Kind::kCgroup, "b"}, "/a/b"));
}

TEST(ProcessSelection, AUnitIsAServiceUnlessItSaysOtherwise) {
  EXPECT_TRUE(match_cgroup({Kind::kUnit, "redis"}, "/system.slice/redis.service"));
  EXPECT_TRUE(match_cgroup({Kind::kUnit, "job.scope"}, "/system.slice/job.scope/part"));
  EXPECT_FALSE(match_cgroup({Kind::kUnit, "redis"}, "/system.slice/redis-sentinel.service"));
}

TEST(ProcessSelection, AContainerIsKnownByTheStartOfItsId) {
  const std::string id = "3f2a" + std::string(60, '0');
  const ProcessSelector selector{Kind::kContainer, "3f2a"};
  EXPECT_TRUE(match_cgroup(selector, "/docker/" + id));
  EXPECT_TRUE(match_cgroup(selector, "/kubepods.slice/cri-containerd-" + id + ".scope"));
  EXPECT_TRUE(match_cgroup({Kind::kContainer, "cri-o://" + id}, "/../../crio-" + id + ".scope"));
  EXPECT_FALSE(match_cgroup({Kind::kContainer, "cri-o://"}, "/crio-" + id + ".scope"));
  EXPECT_FALSE(match_cgroup(selector, "/machine.slice/libpod-conmon-" + id + ".scope"));
  EXPECT_FALSE(match_cgroup({Kind::kContainer, "f2a"}, "/docker/" + id));
}

}  // namespace
}  // namespace microflow
