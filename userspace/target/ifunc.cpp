#include "target/ifunc.h"

#include <sys/mman.h>

#include "base/error.h"
#include "sandbox/sandbox.h"
#include "target/live_memory.h"
#include "target/process_code.h"

namespace microflow {
namespace {

// A range that no process uses. It holds the selector's stack, with a page of thread-local data
// above it.
constexpr AddressRange kScratch{Address(runner::kBase - (2 << 20)),
                                Address(runner::kBase - (1 << 20))};

class MemoryWithScratch : public LiveMemory {
 public:
  using LiveMemory::LiveMemory;

  std::optional<Page> page_at(Address page) override {
    if (!kScratch.contains(page)) return LiveMemory::page_at(page);
    return Page{page, PROT_READ | PROT_WRITE, std::make_shared<PageBytes>()};
  }
};

}  // namespace

void resolve_ifunc(FoundFunction& function, const std::shared_ptr<const Process>& process) {
  const Object& object = *function.object;
  const auto bias = process ? load_bias(object.file(), *process) : std::nullopt;
  if (!bias) {
    fail(
        "{} is an IFUNC, whose implementation is chosen only once {} is loaded and running; use -p",
        function.name, object.file().path());
  }
  MemoryWithScratch memory(process);
  memory.begin_call();
  Sandbox sandbox;
  const Call call;
  CallStart input{{.mxcsr = VectorRegisters::kDefaultControl,
                   .entry = *bias + function.symbol.address,
                   .tls_base = (kScratch.end - kPageSize).value()}};
  input.registers[kRsp] = (kScratch.end - 2 * kPageSize - sizeof(uint64_t)).value();
  const Outcome outcome = Trial(sandbox, memory, call).run(input, kSecond);
  if (outcome.failure)
    fail("{} is an IFUNC whose selector {}", function.name, outcome.failure->detail);

  const uint64_t address = outcome.frame.output.rax - *bias;
  const auto range = object.range_holding(address);
  if (!range) {
    fail("{} is an IFUNC that leads out of {}, as into the vDSO, which cannot be probed",
         function.name, object.file().path());
  }
  const auto symbols = object.symbols_at(address);
  function.symbol = symbols.empty()
                        ? FunctionSymbol{function.symbol.name, address, range->end - address}
                        : symbols.back();
  function.notes.push_back(
      fmt::format("It is an IFUNC, and this is the implementation that the process uses: {}.",
                  symbols.empty() ? fmt::format("{:#x}", address) : function.symbol.name));
}

}  // namespace microflow
