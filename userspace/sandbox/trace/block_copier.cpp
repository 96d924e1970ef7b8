#include "sandbox/trace/block_copier.h"

#include <sys/mman.h>

#include <utility>

#include "base/error.h"
#include "binary/x86/assembler.h"
#include "binary/x86/relocator.h"

namespace microflow {
namespace {

constexpr size_t kLongestBlock = 64;

// Words that the copies use, after the log's pointer.
constexpr Address kScratch = BlockCopier::kLogPointer + kWord;
constexpr Address kDestination = kScratch + kWord;
constexpr Address kSaved = kDestination + kWord;  // by register
// A hash table of indirect branches' destinations, indexed by their low 16 bits. Each entry holds
// the negated address and the address of its copy.
constexpr Address kTable = BlockCopier::kLogPointer + kPageSize;
// The copies lie well away from that data, since a store near running code flushes the pipeline.
constexpr Address kCode = kTable + (2 << 20);

// A breakpoint or a nop, and a jump.
constexpr size_t kExitSize = 1 + Assembler::kJumpSize;

Address saved(Register reg) { return kSaved + reg * kWord; }

bool is_runners_own(Address address) {
  return address.value() - runner::kBase < runner::kToolsAddress - runner::kBase;
}

}  // namespace

// Nothing that it emits changes the flags.
class BlockCopier::Emitter : public Assembler {
 public:
  using Assembler::Assembler;

  void store(Address word, Register reg) { emit(Mnemonic::kMov, {WordAt{word}, reg}); }
  void load(Register reg, Address word) { emit(Mnemonic::kMov, {reg, WordAt{word}}); }
  void add(Register reg, int32_t amount) { emit(Mnemonic::kLea, {reg, MemoryAt{reg, amount}}); }

  void run(const PortableInstruction& portable, bool restores_base) {
    if (portable.base && restores_base) store(kScratch, *portable.base);
    if (portable.base)
      emit(Mnemonic::kMov, {*portable.base, static_cast<int64_t>(portable.target)});
    append(portable.code);
    if (portable.base && restores_base) load(*portable.base, kScratch);
  }

  void push(uint64_t value) {
    add(kRsp, -8);
    emit(Mnemonic::kMov, {MemoryAt{kRsp, 0, 4}, int64_t{static_cast<int32_t>(value)}});
    emit(Mnemonic::kMov, {MemoryAt{kRsp, 4, 4}, int64_t{static_cast<int32_t>(value >> 32)}});
  }

  void count(uint8_t instructions) {
    store(kScratch, kRax);
    load(kRax, kCounter);
    add(kRax, instructions);
    store(kCounter, kRax);
    load(kRax, kScratch);
  }

  void log(std::optional<uint32_t> block, RegisterMask registers,
           const std::vector<WideRegister>& wide) {
    if (!block && registers == 0 && wide.empty()) return;
    Register pointer = kRax;
    while ((registers & mask_of(pointer)) != 0 || pointer == kRsp)
      pointer = static_cast<Register>(pointer + 1);
    store(kScratch, pointer);
    load(pointer, kLogPointer);
    int32_t offset = 0;
    const auto log_word = [&](const Argument& value) {
      emit(Mnemonic::kMov, {MemoryAt{pointer, offset}, value});
      offset += kWord;
    };
    if (block) log_word(int64_t{*block});
    for (uint8_t reg = 0; reg < kRegisterCount; ++reg) {
      if ((registers >> reg & 1) != 0) log_word(static_cast<Register>(reg));
    }
    for (const WideRegister reg : wide) {
      store_wide(pointer, offset, reg);
      offset += (reg.size + kWord - 1) / kWord * kWord;
    }
    add(pointer, offset);
    store(kLogPointer, pointer);
    load(pointer, kScratch);
  }

  // Where a short jump that is emitted next must go to skip the exit that follows it.
  Address after_next_exit() const { return here() + kShortJumpSize + kExitSize; }
};

Bytes machine_input_trap(const Instruction& instruction) {
  constexpr uint8_t kNop = 0x90;
  const int destination = std::countr_zero(instruction.writes);
  Bytes trap(instruction.length, kNop);
  trap.at(0) = runner::kMachineInputOpcode;
  switch (instruction.machine_read) {
    case MachineRead::kRdtsc: trap.at(1) = runner::kRdtsc; break;
    case MachineRead::kRdtscp: trap.at(1) = runner::kRdtscp; break;
    case MachineRead::kRdrand32: trap.at(1) = runner::kRdrand32 + destination; break;
    case MachineRead::kRdrand64: trap.at(1) = runner::kRdrand64 + destination; break;
    default: trap.at(1) = runner::kCpuid;
  }
  return trap;
}

BlockCopier::BlockCopier(RunnerProcess& runner, CodeReader read_code, TraceDetail detail)
    : runner_(runner),
      read_code_(std::move(read_code)),
      detail_(detail),
      next_free_(kCode),
      dispatcher_(kCode) {
  runner_.map({kLogPointer, kEnd});
  runner_.protect({kCode, kEnd}, PROT_READ | PROT_WRITE | PROT_EXEC);

  // The dispatcher for indirect branches. It jumps to the copy of the code at rax, whose own value
  // the branch has saved.
  Emitter code(dispatcher_);
  code.store(saved(kRcx), kRcx);
  code.store(saved(kRdx), kRdx);
  code.store(kDestination, kRax);
  const Address look_up = code.here();
  code.emit(Mnemonic::kLea, {kRdx, WordAt{kTable}})
      .emit(Mnemonic::kMovzx, {LowBytes{kRcx}, LowBytes{kRax, 2}})
      .emit(Mnemonic::kLea, {kRcx, MemoryAt{.base = kRcx, .index = kRcx}})
      .emit(Mnemonic::kLea, {kRdx, MemoryAt{.base = kRdx, .index = kRcx, .scale = 8}})
      .emit(Mnemonic::kMov, {kRcx, MemoryAt{kRdx}})
      .emit(Mnemonic::kLea, {kRcx, MemoryAt{.base = kRcx, .index = kRax}});
  code.short_jump_if_rcx_is_zero(code.after_next_exit()).emit(Mnemonic::kInt3);
  dispatcher_miss_ = code.here();
  code.jump(look_up);
  code.emit(Mnemonic::kMov, {kRax, MemoryAt{kRdx, 8}});
  code.store(kDestination, kRax);
  for (const Register reg : {kRax, kRcx, kRdx}) code.load(reg, saved(reg));
  code.emit(Mnemonic::kJmp, {WordAt{kDestination}});
  write(code);
}

void BlockCopier::stop_at(const std::set<Address>& stops) {
  stops_ = stops;
  for (const Address stop : stops) copies_[stop.value()] = Address(runner_.region_exit().plain);
}

void BlockCopier::write(Emitter& code) {
  if (code.here() > kEnd) fail("it runs too much different code");
  runner_.write(code.start(), code.code());
  next_free_ = code.here();
}

void BlockCopier::add_exit(Emitter& code, Address target) {
  const auto copy = copies_.find(target.value());
  code.emit(copy != copies_.end() ? Mnemonic::kNop : Mnemonic::kInt3);
  if (copy == copies_.end()) exits_[code.here().value()] = target;
  code.jump(copy != copies_.end() ? copy->second : code.here());
}

void BlockCopier::add_branch(Emitter& code, const Instruction& instruction, ByteView bytes) {
  if (instruction.flow == Flow::kConditionalJump) {
    if (instruction.condition) {
      code.short_jump_if(*instruction.condition, code.after_next_exit());
    } else if ((bytes[bytes.size() - 2] & 0xfc) == 0xe0 && bytes.size() <= 3) {
      // `loop` and `jrcxz` are kept, with another distance.
      code.append(bytes.first(bytes.size() - 1)).append(Bytes{kExitSize});
    } else {
      fail("it starts a transaction at {:#x}", instruction.address);
    }
    add_exit(code, Address(instruction.next()));
  }
  if (instruction.has_target()) {
    if (instruction.is_call()) code.push(instruction.next());
    return add_exit(code, Address(instruction.target));
  }
  code.store(saved(kRax), kRax);
  if (instruction.flow != Flow::kReturn) {
    code.run(load_destination(bytes, instruction.address), false);
    if (instruction.is_call()) code.push(instruction.next());
  } else {
    code.emit(Mnemonic::kPop, {kRax});
    if (bytes.size() >= 3 && bytes[bytes.size() - 3] == 0xc2) {
      code.add(kRsp, load<uint16_t>(bytes, bytes.size() - 2).value());
    }
  }
  code.jump(dispatcher_);
}

Address BlockCopier::copy_of(Address address) {
  if (is_runners_own(address)) return address;
  if (const auto known = copies_.find(address.value()); known != copies_.end())
    return known->second;
  Emitter code(next_free_);
  copies_[address.value()] = code.start();
  std::optional<uint32_t> number = blocks_.size();
  Block& block = blocks_.emplace_back();
  for (Address next = address;;) {
    const ByteView rest = read_code_(next);
    const TracedInstruction& traced = block.emplace_back(rest, next.value());
    const Instruction& instruction = traced.instruction;
    const ByteView bytes = rest.first(instruction.length);
    const bool ends_block = instruction.flow != Flow::kNext || block.size() == kLongestBlock ||
                            stops_.contains(Address(instruction.next()));
    const RegisterMask notable = detail_ == TraceDetail::kEffects ? traced.notable_registers : 0;
    if (logs_accesses(detail_)) {
      code.log(std::exchange(number, std::nullopt), traced.registers, traced.wide_registers);
    } else if (detail_ == TraceDetail::kValues) {
      code.log(std::exchange(number, std::nullopt), traced.values_logged(), {});
    } else if (detail_ == TraceDetail::kBlocks) {
      code.log(std::exchange(number, std::nullopt), 0, {});
    } else if (ends_block) {
      code.count(block.size());
    }
    if (instruction.flow != Flow::kNext && instruction.flow != Flow::kStop) {
      code.log(std::nullopt, notable, {});
      add_branch(code, instruction, bytes);
      break;
    }
    if (instruction.machine_read != MachineRead::kNone) {
      code.append(machine_input_trap(instruction));
    } else {
      code.run(make_portable(bytes, instruction.address), true);
    }
    if (traced.is_repeated && logs_accesses(detail_))
      code.log(std::nullopt, mask_of(kRsi) | mask_of(kRdi), {});
    code.log(std::nullopt, notable, {});
    next = Address(instruction.next());
    if (ends_block) {
      add_exit(code, next);
      break;
    }
  }
  write(code);
  return code.start();
}

Address BlockCopier::stepper_for(Address address) {
  Emitter code(next_free_);
  // The first trap comes after the instruction that follows popf.
  constexpr int64_t kTrapFlag = 0x100;
  runner_.write(kDestination, bytes_of(address));
  code.emit(Mnemonic::kPush, {kTrapFlag})
      .emit(Mnemonic::kPopf)
      .emit(Mnemonic::kJmp, {WordAt{kDestination}});
  write(code);
  return code.start();
}

bool BlockCopier::link(Address next) {
  if (next == dispatcher_miss_) {
    const RunnerProcess::Slot slot = runner_.read({kDestination, kDestination + kWord});
    runner_.flush();
    const uint64_t destination = load<uint64_t>(runner_.bytes(slot)).value_or(0);
    const std::array entry = {0 - destination, copy_of(Address(destination)).value()};
    runner_.write(kTable + (destination & 0xffff) * sizeof entry, bytes_of(entry));
    return true;
  }
  auto exit = exits_.extract(next.value());
  if (!exit) return false;
  Emitter code(next - 1);
  code.emit(Mnemonic::kNop);
  code.jump(copy_of(exit.mapped()));
  runner_.write(code.start(), code.code());
  return true;
}

}  // namespace microflow
