// Runs input after input natively, under the tracer, however each of them ends.
#pragma once

#include <optional>

#include "explore/program.h"
#include "explore/seed.h"
#include "replay/block_copier.h"
#include "replay/sandbox.h"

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
  // For about 300,000 instructions.
  static constexpr uint64_t kMaxLogWords = 1 << 20;

  PathRunner(Program& program, TraceDetail detail) : program_(program), detail_(detail) {}

  // All that follows is about the last run.
  const NativeRun& run(const Seed& seed, const Input& input);

  const Call& call() const { return call_; }
  const Block* block(uint64_t number) const { return copier_->block(number); }
  ByteView code_at(Address address);
  // As at the call's entry; null if there is none.
  const PageBytes* page_at(Address page);

 private:
  void prepare(const Seed& seed, const Input& input);
  bool serve(const runner::Trap& trap);
  void read_log();

  Program& program_;
  TraceDetail detail_;
  std::optional<Sandbox> sandbox_;
  std::optional<BlockCopier> copier_;
  std::optional<uint64_t> seed_number_;
  Call call_;
  std::optional<Trial> trial_;
  bool is_spoilt_ = false;
  Bytes redirected_vdso_;
  std::vector<std::shared_ptr<const PageBytes>> untouched_pages_;
  NativeRun run_;
};

}  // namespace microflow
