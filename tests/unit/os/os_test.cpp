#include <sys/mman.h>
#include <sys/wait.h>

#include "../property.h"
#include "os/cpu_set.h"
#include "os/host.h"
#include "os/memory_map.h"
#include "os/spawn.h"

namespace microflow {
namespace {

TEST(CpuSet, ParsesLists) {
  EXPECT_EQ(parse_cpu_list("0,2-4\n"), (CpuSet{0, 2, 3, 4}));
  for (const char* bad : {"", "1-", "3-1", "1-2-3", "a", "0-99999999999"}) {
    EXPECT_NE(error_from([&] { parse_cpu_list(bad); }), "") << bad;
  }
}

TEST(MemoryMap, ParsesPathsWithSpaces) {
  const MemoryMap map = parse_memory_map(
      "1000-3000 r-xp 00002000 fe:01 42      /a b (deleted)\n5000-6000 rw-s 00000000 00:00 0 \n");
  ASSERT_EQ(map.size(), 2U);
  EXPECT_EQ(map[0].path, "/a b (deleted)");
  EXPECT_EQ(map[0].protection, PROT_READ | PROT_EXEC);
  EXPECT_EQ(map[0].file_offset, 0x2000U);
  EXPECT_TRUE(map[1].shared && !map[1].is_file());
  EXPECT_EQ(find_entry(map, Address(0x2fff)), map.data());
  EXPECT_EQ(find_entry(map, Address(0x3000)), nullptr);
}

TEST(Host, OnlyInstructionSetsCountAsMissing) {
  const Host recorded{.cpu_features = "fpu avx2 avx512f ibrs"};
  EXPECT_EQ(missing_cpu_features(recorded, {.cpu_features = "avx2"}),
            std::vector<std::string>{"avx512f"});
}

TEST(Spawn, TellsAFailedPreparationFromAMissingProgram) {
  const SpawnResult missing = spawn({"/nonexistent"}, [] { return true; });
  EXPECT_EQ(errno, ENOENT);
  EXPECT_FALSE(missing.pid || missing.has_preparation_failed);
  EXPECT_TRUE(spawn({"true"}, [] { return false; }).has_preparation_failed);

  int status = 0;
  ::waitpid(spawn({"sh", "-c", "exit 7"}, [] { return true; }).pid.value(), &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 7);
}

}  // namespace
}  // namespace microflow
