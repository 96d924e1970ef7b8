#include "record/patch/stub_code.h"

#include <algorithm>

#include "base/embed.h"
#include "binary/x86/assembler.h"
#include "binary/x86/relocator.h"

MICROFLOW_EMBED(stub_image, MICROFLOW_STUB_PATH)

namespace microflow {
namespace {

constexpr int32_t kRedZone = kRedZoneSize;

void add_moved_instruction(Assembler& code, const PlannedJump& jump) {
  const Instruction moved = decode(jump.original, jump.address.value()).value();
  if (moved.flow == Flow::kJump) {
    code.jump(Address(moved.target));
    return;
  }
  if (moved.condition) {
    // Odd conditions negate the even one before.
    code.short_jump_if(*moved.condition ^ 1,
                       code.here() + Assembler::kShortJumpSize + Assembler::kJumpSize);
    code.jump(Address(moved.target));
  } else {
    code.append(move_function(ByteView(jump.original).first(moved.length), moved.address,
                              code.here().value()));
  }
  if (moved.falls_through()) code.jump(Address(moved.next()));
}

}  // namespace

ByteView common_stub_code() { return stub_image(); }

StubCode generate_stub(const PlannedJump& jump, const StubArea& area, Address start) {
  Assembler code(start);
  // Each Site, with the routine that takes it.
  std::vector<std::pair<Address, uint64_t>> sites;
  const auto add_site = [&](std::span<const stub::Action> actions, uint64_t routine) {
    sites.emplace_back(code.here(), routine);
    code.append(bytes_of(stub::Site{area.gate().value(), actions.size()}));
    for (const stub::Action& action : actions) code.append(bytes_of(action));
  };
  if (!jump.exits.empty()) add_site(jump.exits, stub::kLeaveOffset);
  for (const stub::Action& action : jump.entries) add_site({&action, 1}, stub::kEnterOffset);
  const Address entry = code.here();
  // Nothing here changes the flags.
  code.emit(Mnemonic::kLea, {kRsp, MemoryAt{kRsp, -kRedZone}})
      .emit(Mnemonic::kPush, {kRcx})
      .emit(Mnemonic::kMov, {kRcx, WordAt{area.gate()}});
  Assembler active(code.here() + Assembler::kShortJumpSize);
  active.emit(Mnemonic::kPush, {kRsi});
  for (const auto& [site, routine] : sites)
    active.emit(Mnemonic::kLea, {kRsi, WordAt{site}}).call(area.code().start + routine);
  active.emit(Mnemonic::kPop, {kRsi});
  code.short_jump_if_rcx_is_zero(active.here())
      .append(active.code())
      .emit(Mnemonic::kPop, {kRcx})
      .emit(Mnemonic::kLea, {kRsp, MemoryAt{kRsp, kRedZone}});
  add_moved_instruction(code, jump);
  return {code.code(), entry};
}

stub::JumpBytes jump_bytes(Address from, Address to) {
  return load<stub::JumpBytes>(Assembler(from).jump(to).code()).value();
}

}  // namespace microflow
