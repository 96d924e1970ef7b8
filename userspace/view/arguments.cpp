#include "view/arguments.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace microflow {
namespace {

// Without a type, a register is an address if the call read through it, or if it lies where Linux
// puts programs, heaps and stacks.
Json untyped_value(uint64_t value, const Call& call) {
  constexpr AddressRange kUsualAddresses{Address(0x5500'0000'0000), Address(0x8000'0000'0000)};
  constexpr int64_t kExactLimit = int64_t{1} << 53;
  const Address address(value);
  if (kUsualAddresses.contains(address) ||
      std::ranges::any_of(call.buffers,
                          [&](const Buffer& buffer) { return buffer.range().contains(address); })) {
    return address.hex();
  }
  const auto number = static_cast<int64_t>(value);
  if (number > kExactLimit || number < -kExactLimit) return std::to_string(number);
  return number;
}

std::string plain_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

Json arguments_json(const Function& function, const Call& call) {
  Json arguments = Json::object();
  for (size_t index = 0; index < kArgumentRegisters.size(); ++index) {
    const Register reg = kArgumentRegisters.at(index);
    if ((function.unseen_registers & mask_of(reg)) != 0) continue;
    arguments[fmt::format("arg{}", index)] = untyped_value(call.registers.general[reg], call);
  }
  return arguments;
}

Json result_json(const Function& /*function*/, const Call& call) {
  if (can_be_timed(call.verdict.status) && !call.verdict.compared_return) return nullptr;
  return untyped_value(call.returned[0], call);
}

std::string call_text(const Function& function, const Call& call) {
  std::vector<std::string> parts;
  const Json arguments = arguments_json(function, call);
  for (const auto& [name, value] : arguments.items())
    parts.push_back(name + "=" + plain_text(value));
  const Json result = result_json(function, call);
  return "(" + join(parts, ", ") + ")" + (result.is_null() ? "" : " = " + plain_text(result));
}

}  // namespace microflow
