#include "snippet/snippet.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "binary/x86/assembler.h"
#include "binary/x86/register_renamer.h"
#include "measure/calibration.h"
#include "measure/timer.h"
#include "measure/timing.h"
#include "os/cpu_set.h"
#include "os/quiet_cpu.h"
#include "sandbox/call_tracer.h"
#include "snippet/assemble.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;
constexpr Address kUnrolledCode(0x1000'0000);
// rdi, rsi and rsp point into this, at least 4 MiB from its ends and from each other.
constexpr AddressRange kScratch{Address(0x2000'0000), Address(0x2000'0000 + 24 * kMebibyte)};
// 2N copies then fit in any recent CPU's cache of decoded instructions.
constexpr uint64_t kInstructionsInN = 400;
constexpr uint64_t kBytesInN = 4096;
constexpr int kRuns = 7;
constexpr int kRoundsPerRun = 4;
constexpr size_t kPairsPerRound = 25;

class UnrolledCode : public MemorySource {
 public:
  // Returns a call of the set-up, followed by `count` rounds of the copies.
  Call add(ByteView setup, const std::vector<Bytes>& copies, uint64_t count) {
    constexpr std::array<uint8_t, 3> kLoadFence = {0x0f, 0xae, 0xe8};
    const Assembler nop = Assembler().emit(Mnemonic::kNop);
    code_.append(nop.code(), kPageSize - code_.here().page_offset());
    Call call{.origin = Origin::kEdited, .exactness = Exactness::kAtEntry, .entry = code_.here()};
    code_.append(setup).append(kLoadFence);
    code_.append(nop.code(), (0 - code_.here().value()) % kLineSize);
    for (; count > 0; --count) {
      for (const Bytes& copy : copies) code_.append(copy);
    }
    code_.emit(Mnemonic::kRet);
    call.vector_registers.emplace();
    call.registers.general[kRdi] = (kScratch.start + 4 * kMebibyte).value();
    call.registers.general[kRsi] = (kScratch.start + 12 * kMebibyte + kPageSize / 2).value();
    call.registers.general[kRsp] =
        (kScratch.start + 20 * kMebibyte + kPageSize * 3 / 4 - 8).value();
    return call;
  }

  std::optional<CodeImage> code_at(Address address) override {
    const AddressRange range{kUnrolledCode, code_.here().page() + kPageSize};
    if (!range.contains(address)) return std::nullopt;
    return CodeImage{range, code_.code()};
  }
  std::optional<Page> page_at(Address page) override {
    if (!kScratch.contains(page)) return std::nullopt;
    return Page{page, PROT_READ | PROT_WRITE, zeroes_};
  }
  Verdict explain_missing(Address address) override {
    return {Status::kFault,
            fmt::format("an access to {}, which is not within 4 MiB of where rdi, rsi or rsp began",
                        address.hex())};
  }

 private:
  Assembler code_{kUnrolledCode};
  std::shared_ptr<const PageBytes> zeroes_ = std::make_shared<PageBytes>();
};

std::string read_source(const SnippetOptions& options) {
  constexpr uint64_t kMostText = kMebibyte;
  if (options.file.empty()) return options.text;
  const UniqueFd file = open_file(options.file);
  if (file_size(file.get()) > kMostText)
    fail("{} is over the limit of {}", options.file, format_bytes(kMostText));
  const auto text = try_read_text(options.file);
  if (!text) fail_errno("cannot read {}", options.file);
  return *text;
}

// Each copy must lead to the next.
uint64_t count_instructions(ByteView code, const std::string& name) {
  uint64_t count = 0;
  for (uint64_t offset = 0; offset < code.size(); ++count) {
    const auto instruction = decode(code.subspan(offset), offset);
    if (!instruction) fail("{} has bytes that are no instruction, at offset {}", name, offset);
    if (instruction->flow == Flow::kReturn || instruction->is_call())
      fail("{} has a `{}`; it must run to its end, and has nothing to call", name,
           instruction->is_call() ? "call" : "ret");
    offset = instruction->next();
  }
  return count;
}

struct Measured {
  double cycles = 0;
  double ns = 0;
};

// The difference between the second call's time and the first's, in a fresh runner.
Measured measure_difference(const Workload& workload, const std::array<Footprint, 2>& footprints,
                            const Conditions& conditions, Recipes recipes, OwnCore& own_core) {
  const TickRate rate;
  TimingSession session(workload);
  std::mt19937_64 random(std::random_device{}());
  std::array<std::vector<double>, 2> ticks;
  for (int round = 0; round < kRoundsPerRun; ++round) {
    std::vector<TimingRequest> requests;
    for (size_t index = 0; index < 2 * kPairsPerRound; ++index) {
      const Footprint& footprint = footprints.at(index % 2);
      requests.push_back({workload.calls[index % 2], warm_ups_for(footprint.instruction_count), 0,
                          plan_actions(footprint, conditions, recipes, random)});
    }
    deepen_some_scrubs(requests);
    const std::vector<Timing> timings = own_core.undisturbed([&] { return session.run(requests); });
    for (size_t index = 0; index < timings.size(); ++index) {
      if (timings[index].failure) fail("it cannot be timed: {}", timings[index].failure->detail);
      ticks.at(index % 2).push_back(timings[index].ticks);
    }
  }
  const Clock clock(rate, session.timer_ticks(), session.chain_ticks());
  const double difference =
      estimate_timer_cost(ticks[1]).ticks - estimate_timer_cost(ticks[0]).ticks;
  return {difference / clock.ticks_per_cycle, difference * clock.ns_per_tick};
}

void check_conditions(const Conditions& conditions) {
  if (!conditions.rules.empty())
    fail("--cache: a snippet has no argument or symbol '{}'", conditions.rules.front().target);
  if (conditions.branches != Branches::kTrained && conditions.branches != Branches::kCold)
    fail("--branch: a snippet has only one input, so its branches are either trained or cold");
}

}  // namespace

SnippetResult time_snippet(const SnippetOptions& options) {
  const Conditions& conditions = options.conditions;
  check_conditions(conditions);
  const std::string name = options.file.empty() ? "the snippet" : options.file;
  const Bytes code = assemble(read_source(options), name);
  if (code.empty()) fail("{} has no instructions", name);
  Bytes setup = options.setup.empty() ? Bytes() : assemble(options.setup, "--setup");
  count_instructions(setup, "--setup");
  SnippetResult result{.instructions = count_instructions(code, name), .state = conditions.text()};
  IndependentCopies independent{{}, {code}};
  try {
    if (conditions.is_throughput) independent = make_independent_copies(code);
  } catch (const Error& error) {
    fail_with_hint("its copies cannot be made independent: " + error.cause(),
                   "Give those registers new values in the snippet itself, or use --mode latency.");
  }
  setup.insert(setup.end(), independent.setup.begin(), independent.setup.end());
  if (!conditions.is_throughput && !feeds_itself(code)) {
    result.notes.emplace_back(
        "No copy reads a register that the one before has written. Unless they depend on each "
        "other through memory, they overlap, and this is their throughput.");
  }
  const uint64_t rounds =
      std::max<uint64_t>(std::min(kInstructionsInN / result.instructions, kBytesInN / code.size()) /
                             independent.copies.size(),
                         1);
  result.copies = rounds * independent.copies.size();

  const int cpu = options.cpu.value_or(choose_quiet_cpu());
  const ScopedPin pin(cpu);
  if (!pin.pinned()) fail("CPU {} is not online, or not available to this process", cpu);
  UnrolledCode memory;
  const std::array calls = {memory.add(setup, independent.copies, rounds),
                            memory.add(setup, independent.copies, 2 * rounds)};
  Sandbox sandbox;
  std::array<CheckedCall, 2> checked;
  for (size_t index = 0; index < calls.size(); ++index) {
    checked.at(index) =
        check_call(sandbox, memory, {.return_mask = ReturnRegisters()}, calls.at(index));
    const Verdict& verdict = checked.at(index).verdict;
    if (!can_be_timed(verdict.status)) fail("{} did not run to its end: {}", name, verdict.detail);
  }
  const Workload workload{&memory, sandbox.code_used(), {checked.data(), &checked[1]}};
  CallTracer tracer(workload);
  const std::array footprints = {footprint_of(tracer.trace(checked[0]), checked[0], {}),
                                 footprint_of(tracer.trace(checked[1]), checked[1], {})};

  OwnCore own_core(2 * kSecond);
  const Calibration calibration = calibrate(own_core);
  std::ranges::move(calibration.doubts_about(conditions), std::back_inserter(result.notes));
  std::vector<double> cycles;
  std::vector<double> ns;
  for (int run = 0; run < kRuns; ++run) {
    const Measured measured =
        measure_difference(workload, footprints, conditions, calibration.recipes, own_core);
    cycles.push_back(measured.cycles / static_cast<double>(result.copies));
    ns.push_back(measured.ns / static_cast<double>(result.copies));
  }
  result.cycles = median(cycles);
  result.ns = median(ns);
  result.least_cycles = std::ranges::min(cycles);
  result.most_cycles = std::ranges::max(cycles);
  return result;
}

}  // namespace microflow
