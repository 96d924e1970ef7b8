// Runs one input after another natively under the tracer, including inputs that crash or hang.
#pragma once

#include <optional>

#include "explore/inputs/program.h"
#include "explore/inputs/seed.h"
#include "sandbox/sandbox.h"

namespace microflow {

struct NativeRun {
  std::optional<Verdict> failure;
  bool is_cut = false;  // it filled the log, and was stopped there
  ReturnRegisters returned{};
  std::vector<uint64_t> log;
  uint64_t instruction_count = 0;  // with TraceDetail::kCount
};

class PathRunner {
 public:
  // Enough for about 300,000 instructions.
  static constexpr uint64_t kMaxLogWords = 1 << 20;

  PathRunner(Program& program, TraceDetail detail)
      : program_(program), sandbox_(detail, {.words = kMaxLogWords}) {}

  // Runs one input. The result and the accessors below are valid until the next run.
  const NativeRun& run(const Seed& seed, const Input& input);

  const Call& call() const { return call_; }
  const Block* block(uint64_t number) const { return sandbox_.log().copier().block(number); }
  ByteView code_at(Address address) { return trial_->code_at(address); }
  // The page's contents at the call's entry, or null if there is no such page.
  const PageBytes* page_at(Address page);

 private:
  void prepare(const Seed& seed, const Input& input);

  Program& program_;
  Sandbox sandbox_;
  std::optional<uint64_t> seed_number_;
  Call call_;
  std::optional<Trial> trial_;
  std::vector<std::shared_ptr<const PageBytes>> untouched_pages_;
  NativeRun run_;
};

}  // namespace microflow
