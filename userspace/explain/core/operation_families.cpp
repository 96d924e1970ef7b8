#include "explain/core/operation_families.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/text.h"
#include "binary/x86/operation.h"
#include "explain/core/instruction_cost.h"

namespace microflow {
namespace {

// Each family's mnemonics, without the v of a VEX form. A star stands for any ending.
constexpr auto kFamilies = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"add", "add sub and or xor inc dec neg not"},
    {"shift", "shl shr sar rol ror shlx shrx sarx rorx"},
    {"cmov", "cmov*"},
    {"set", "set*"},
    {"popcnt", "popcnt"},
    {"tzcnt", "tzcnt"},
    {"bsf", "bsf bsr"},
    {"crc32", "crc32"},
    {"float-add", "addsd addss addpd addps subsd subss subpd subps"},
    {"float-multiply", "mulsd mulss mulpd mulps"},
    {"float-maximum", "maxs* maxp* mins* minp*"},
    {"fma", "fmadd* fmsub* fnmadd* fnmsub*"},
    {"divsd", "divsd divpd"},
    {"divss", "divss divps"},
    {"sqrtsd", "sqrtsd sqrtpd"},
    {"sqrtss", "sqrtss sqrtps"},
    {"movemask", "pmovmskb movmskp*"},
    {"vector-add", "padd* psub* pavg* pmin* pmax*"},
    {"vector-logic", "pand* por pxor andp* andnp* orp* xorp*"},
    {"vector-shuffle", "pshuf* punpck* unpck* shufp*"},
});

bool is_listed_in(std::string_view list, std::string_view mnemonic) {
  return std::ranges::any_of(split(list, ' '), [&](std::string_view each) {
    return each.ends_with('*') ? mnemonic.starts_with(each.substr(0, each.size() - 1))
                               : mnemonic == each;
  });
}

double cycles_each_on(const PortUse& use) { return 1.0 * use.cycles / std::popcount(use.ports); }

}  // namespace

std::string_view family_of(const TracedInstruction& traced) {
  const auto operation = decode_operation(traced.bytes, traced.instruction.address);
  // Some cores run 512-bit operations in halves, or on fewer ports.
  if (!operation || std::ranges::count(operation->operands, 64, &Operand::size) > 0) return "";
  const std::string_view name = operation->mnemonic.substr(operation->is_vex ? 1 : 0);
  if (traced.instruction.condition) return "branch";
  if (name == "mov" && !traced.operands.empty())
    return traced.operands.front().writes ? "store" : "load";
  if (starts_with_any(name, {"movup", "movap", "movdq", "movs"}) && !operation->is_string &&
      !traced.operands.empty() && traced.operands.front().writes)
    return "vector-store";
  if (name == "div" || name == "idiv") return operation->size == 8 ? "div64" : "div32";
  if (name == "imul" && operation->visible_count > 1) return "imul";
  if (name == "lea") {
    const Operand& address = operation->operands.at(1);
    if (address.base && address.index && address.value != 0) return "lea-of-three";
    return address.scale > 1 ? "lea-scaled" : "lea";
  }
  for (const auto& [family, mnemonics] : kFamilies) {
    if (is_listed_in(mnemonics, name)) return family;
  }
  return "";
}

OperationFamilies::OperationFamilies(const CoreParameters& core, const SchedulingModel& model)
    : port_names_(model.port_names()) {
  // A result this near to LLVM's, or to the width of the core, says nothing new about the ports.
  constexpr double kTolerance = 1.15;
  std::map<PortMask, int> port_counts;
  std::set<PortMask> groups;
  for (const MeasuredOperation& measured : core.operations) {
    const TracedInstruction example(measured.example, 0);
    const InstructionCost cost = cost_on(core, model, example);
    Family& family = families_[family_of(example)];
    family.latency = static_cast<uint16_t>(std::lround(measured.latency));
    family.slots = cost.slots;
    std::vector<PortUse> uses = family.ports = cost.ports;
    uses.insert(uses.end(), cost.memory_ports.begin(), cost.memory_ports.end());
    const auto limit = std::ranges::max_element(uses, {}, cycles_each_on);
    const bool is_width_bound =
        measured.cycles_each * core.dispatch_width < kTolerance * cost.slots;
    for (auto use = uses.begin(); use != uses.end(); ++use) {
      groups.insert(use->ports);
      const double ratio = measured.cycles_each / cycles_each_on(*use);
      if (ratio > 1 / kTolerance && (ratio < kTolerance || use != limit || is_width_bound))
        continue;
      const auto cycles = static_cast<uint16_t>(std::max(1L, std::lround(ratio * use->cycles)));
      family.cycles[use->ports] = cycles;
      // The first family that needs more ports in a group decides how many it has.
      if (ratio < 1)
        port_counts.try_emplace(use->ports, std::lround(cycles / measured.cycles_each));
    }
  }
  std::vector<std::pair<PortMask, int>> widest_first(port_counts.begin(), port_counts.end());
  std::ranges::stable_sort(widest_first, std::greater(),
                           [](const auto& each) { return std::popcount(each.first); });
  for (const auto& [ports, count] : widest_first) {
    PortMask around = 0;
    for (const PortMask group : groups) around |= (ports & group) != 0 ? group : 0;
    widen(ports, count, around);
  }
}

PortMask OperationFamilies::widened(PortMask ports) const {
  PortMask all = ports;
  for (const auto& [group, added] : added_ports_) all |= (group & ~ports) == 0 ? added : 0;
  return all;
}

// A group within a larger one, as the multipliers are within the ALUs, takes more of that one's
// ports, those that have been added first. Only then does the core get a new port.
void OperationFamilies::widen(PortMask ports, int count, PortMask around) {
  while (std::popcount(widened(ports)) < count && port_names_.size() < 64) {
    PortMask spare = widened(around) & ~widened(ports);
    if (spare == 0) {
      spare = PortMask{1} << port_names_.size();
      port_names_.push_back(
          fmt::format("{}+{}", port_names_.at(std::countr_zero(ports)), port_names_.size()));
    }
    added_ports_[ports] |= std::bit_floor(spare);
  }
}

void OperationFamilies::adjust(const TracedInstruction& traced, InstructionCost& cost) const {
  const std::string_view name = family_of(traced);
  cost.is_float_addition = name == "float-add";
  const auto found = families_.find(name);
  const Family none;
  const Family& family = found != families_.end() ? found->second : none;
  // An instruction without latency has been eliminated, or is a plain load or store.
  if (family.latency > 0 && cost.latency > 0 && !cost.stores) cost.latency = family.latency;
  if (cost.slots == family.slots && !cost.ports.empty() && !family.ports.empty())
    cost.ports = family.ports;
  for (std::vector<PortUse>* uses : {&cost.ports, &cost.memory_ports}) {
    for (PortUse& use : *uses) {
      if (const auto cycles = family.cycles.find(use.ports); cycles != family.cycles.end())
        use.cycles = cycles->second;
      // The ports that have been added for loads were found with general registers.
      if (uses == &cost.ports || !cost.is_vector) use.ports = widened(use.ports);
    }
  }
}

}  // namespace microflow
