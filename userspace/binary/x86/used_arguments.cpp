#include "binary/x86/used_arguments.h"

#include <map>
#include <vector>

#include "binary/x86/instruction.h"

namespace microflow {

RegisterMask used_argument_registers(const std::function<ByteView(uint64_t)>& code_from,
                                     uint64_t entry) {
  constexpr size_t kMostInstructions = 2000;
  RegisterMask all = 0;
  for (const Register reg : kArgumentRegisters) all |= mask_of(reg);
  RegisterMask used = 0;
  std::map<uint64_t, RegisterMask> followed;
  // The addresses still to visit, each with the registers that still hold an argument there.
  std::vector<std::pair<uint64_t, RegisterMask>> pending = {{entry, all}};
  while (!pending.empty()) {
    auto [address, intact] = pending.back();
    pending.pop_back();
    intact &= ~(used | followed[address]);
    if (intact == 0) continue;
    followed[address] |= intact;
    const auto instruction = decode(code_from(address), address);
    if (!instruction || followed.size() > kMostInstructions || instruction->enters_kernel ||
        instruction->flow == Flow::kIndirectCall || instruction->flow == Flow::kIndirectJump) {
      used |= intact;
      continue;
    }
    used |= intact & instruction->reads;
    intact &= ~instruction->writes;
    // Continue past calls too: a compiler that knows the callee may keep an argument in its
    // register across the call.
    if (instruction->falls_through()) pending.emplace_back(instruction->next(), intact);
    if (instruction->has_target()) pending.emplace_back(instruction->target, intact);
  }
  return used;
}

}  // namespace microflow
