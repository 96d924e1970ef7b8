#include "binary/x86/used_arguments.h"

#include <map>
#include <vector>

#include "binary/x86/instruction.h"

namespace microflow {
namespace {

struct ReadRules {
  bool is_generous = false;  // follows calls, and counts all as read where the flow is lost
  bool return_reads = false;
};

// Those of `wanted` whose values at `start` are read.
RegisterMask registers_read(const std::function<ByteView(uint64_t)>& code_from, uint64_t start,
                            RegisterMask wanted, ReadRules rules) {
  constexpr size_t kMostInstructions = 2000;
  RegisterMask used = 0;
  std::map<uint64_t, RegisterMask> followed;
  // The addresses still to visit, each with the registers that still have their first value there.
  std::vector<std::pair<uint64_t, RegisterMask>> pending = {{start, wanted}};
  while (!pending.empty()) {
    auto [address, intact] = pending.back();
    pending.pop_back();
    intact &= ~(used | followed[address]);
    if (intact == 0) continue;
    followed[address] |= intact;
    const auto instruction = decode(code_from(address), address);
    if (instruction) used |= intact & instruction->reads;
    if (!instruction || followed.size() > kMostInstructions || instruction->enters_kernel ||
        instruction->flow == Flow::kIndirectCall || instruction->flow == Flow::kIndirectJump) {
      if (rules.is_generous) used |= intact;
      continue;
    }
    if (instruction->flow == Flow::kReturn && rules.return_reads) used |= intact;
    if (instruction->is_call() && !rules.is_generous) continue;
    intact &= ~instruction->writes;
    // Continue past calls too: a compiler that knows the callee may keep an argument in its
    // register across the call.
    if (instruction->falls_through()) pending.emplace_back(instruction->next(), intact);
    if (instruction->has_target()) pending.emplace_back(instruction->target, intact);
  }
  return used;
}

RegisterMask all_argument_registers() {
  RegisterMask all = 0;
  for (const Register reg : kArgumentRegisters) all |= mask_of(reg);
  return all;
}

}  // namespace

RegisterMask used_argument_registers(const std::function<ByteView(uint64_t)>& code_from,
                                     uint64_t entry) {
  return registers_read(code_from, entry, all_argument_registers(), {.is_generous = true});
}

RegisterMask sure_argument_registers(const std::function<ByteView(uint64_t)>& code_from,
                                     uint64_t entry) {
  const RegisterMask read = registers_read(code_from, entry, all_argument_registers(), {});
  RegisterMask sure = 0;
  for (const Register reg : kArgumentRegisters) {
    if ((read & ~sure) != 0) sure |= mask_of(reg);
  }
  return sure;
}

bool reads_result(const std::function<ByteView(uint64_t)>& code_from, uint64_t after_call,
                  bool must_read) {
  return registers_read(code_from, after_call, mask_of(kRax), {.return_reads = !must_read}) != 0;
}

}  // namespace microflow
