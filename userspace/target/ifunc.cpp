#include "collect/ifunc.h"

#include <sys/mman.h>

#include "base/error.h"
#include "collect/live_memory.h"
#include "collect/object_cache.h"
#include "replay/sandbox.h"

namespace microflow {
namespace {

// Where no process has anything: a stack, with a page for thread-local data above it.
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

// What is added to the object's own addresses in that process.
std::optional<uint64_t> load_bias(const ElfFile& file, const Process& process) {
  for (const MapEntry& entry : process.memory_map()) {
    const UniqueFd fd = is_code_from_file(entry) ? process.open_mapped_file(entry) : UniqueFd();
    if (fd && file_id(fd.get()) == file_id(file.fd()))
      return file.load_bias(entry.range, entry.file_offset);
  }
  return std::nullopt;
}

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
  runner::CallInput input{.mxcsr = VectorRegisters::kDefaultControl,
                          .entry = *bias + function.symbol.address,
                          .tls_base = (kScratch.end - kPageSize).value()};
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
