#include "replay/block_copier.h"

#include <sys/mman.h>

#include <utility>

#include "base/error.h"
#include "binary/relocator.h"

namespace microflow {
namespace {

constexpr size_t kLongestBlock = 64;

// Words that the copies use, after the log's pointer.
constexpr Address kScratch = BlockCopier::kLogPointer + kWord;
constexpr Address kDestination = kScratch + kWord;
constexpr Address kSaved = kDestination + kWord;  // by register
// By the low 16 bits of an indirect branch's destination: minus that address, and its copy's.
constexpr Address kTable = BlockCopier::kLogPointer + kPageSize;
// Apart from them, since a store near running code flushes the pipeline.
constexpr Address kCode = kTable + (2 << 20);

constexpr uint8_t kBreakpoint = 0xcc;
constexpr uint8_t kNop = 0x90;
constexpr uint8_t kExitSize = 6;

Address saved(Register reg) { return kSaved + reg * kWord; }

bool is_runners_own(Address address) {
  return address.value() - runner::kBase < runner::kToolsAddress - runner::kBase;
}

}  // namespace

// Nothing that it emits changes the flags.
class BlockCopier::Assembler {
 public:
  explicit Assembler(Address start) : start_(start) {}

  Address start() const { return start_; }
  Address here() const { return start_ + code_.size(); }
  const Bytes& code() const { return code_; }

  void bytes(ByteView more) {
    for (const uint8_t byte : more) code_.push_back(byte);
  }
  void bytes(std::initializer_list<uint8_t> more) { bytes(ByteView(more.begin(), more.size())); }
  void number(uint32_t value) { bytes(bytes_of(value)); }
  void distance_to(Address target) {
    number(static_cast<uint32_t>(target - (here() + sizeof(uint32_t))));
  }
  void jump(Address target) {
    bytes({0xe9});
    distance_to(target);
  }

  void store(Address word, Register reg) { with_word(0x89, reg, word); }
  void load(Register reg, Address word) { with_word(0x8b, reg, word); }
  void load_address(Register reg, Address word) { with_word(0x8d, reg, word); }

  void set(Register reg, uint64_t value) {
    bytes({static_cast<uint8_t>(0x48 | reg >> 3), static_cast<uint8_t>(0xb8 | (reg & 7))});
    bytes(bytes_of(value));
  }

  void run(const PortableInstruction& portable, bool restores_base) {
    if (portable.base && restores_base) store(kScratch, *portable.base);
    if (portable.base) set(*portable.base, portable.target);
    bytes(portable.code);
    if (portable.base && restores_base) load(*portable.base, kScratch);
  }

  void push(uint64_t value) {
    bytes(
        {0x48, 0x8d, 0x64, 0x24, 0xf8, 0xc7, 0x04, 0x24});  // lea rsp, [rsp - 8]; mov dword [rsp],
    number(static_cast<uint32_t>(value));
    bytes({0xc7, 0x44, 0x24, 0x04});  // mov dword [rsp + 4],
    number(value >> 32);
  }

  void count(uint8_t instructions) {
    store(kScratch, kRax);
    load(kRax, kCounter);
    bytes({0x48, 0x8d, 0x40, instructions});  // lea rax, [rax + instructions]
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
    uint32_t offset = 0;
    const auto at_offset = [&](uint8_t opcode, uint8_t reg) {
      bytes({static_cast<uint8_t>(0x48 | reg >> 3 << 2), opcode,
             static_cast<uint8_t>(0x80 | (reg & 7) << 3 | pointer)});
      number(std::exchange(offset, offset + kWord));
    };
    if (block) {
      at_offset(0xc7, 0);
      number(*block);
    }
    for (uint8_t reg = 0; reg < kRegisterCount; ++reg) {
      if ((registers >> reg & 1) != 0) at_offset(0x89, reg);
    }
    for (const WideRegister reg : wide) {
      bytes(encode_store(pointer, static_cast<int32_t>(offset), reg));
      offset += (reg.size + kWord - 1) / kWord * kWord;
    }
    at_offset(0x8d, pointer);
    store(kLogPointer, pointer);
    load(pointer, kScratch);
  }

 private:
  void with_word(uint8_t opcode, Register reg, Address word) {
    bytes({static_cast<uint8_t>(0x48 | reg >> 3 << 2), opcode,
           static_cast<uint8_t>(0x05 | (reg & 7) << 3)});
    distance_to(word);
  }

  Address start_;
  Bytes code_;
};

BlockCopier::BlockCopier(RunnerProcess& runner, CodeReader read_code, TraceDetail detail)
    : runner_(runner),
      read_code_(std::move(read_code)),
      detail_(detail),
      next_free_(kCode),
      dispatcher_(kCode) {
  runner_.map({kLogPointer, kEnd});
  runner_.protect({kCode, kEnd}, PROT_READ | PROT_WRITE | PROT_EXEC);

  // Goes on at the copy of the code at rax, whose own value has been saved.
  Assembler code(dispatcher_);
  code.store(saved(kRcx), kRcx);
  code.store(saved(kRdx), kRdx);
  code.store(kDestination, kRax);
  const Address look_up = code.here();
  code.load_address(kRdx, kTable);
  code.bytes({0x0f,       0xb7,      0xc8,        // movzx ecx, ax
              0x48,       0x8d,      0x0c, 0x09,  // lea rcx, [rcx + rcx]
              0x48,       0x8d,      0x14, 0xca,  // lea rdx, [rdx + rcx * 8]
              0x48,       0x8b,      0x0a,        // mov rcx, [rdx]
              0x48,       0x8d,      0x0c, 0x01,  // lea rcx, [rcx + rax]
              0xe3,       kExitSize,              // jrcxz over the next two
              kBreakpoint});
  dispatcher_miss_ = code.here();
  code.jump(look_up);
  code.bytes({0x48, 0x8b, 0x42, 0x08});  // mov rax, [rdx + 8]
  code.store(kDestination, kRax);
  for (const Register reg : {kRax, kRcx, kRdx}) code.load(reg, saved(reg));
  code.bytes({0xff, 0x25});  // jmp [rip +
  code.distance_to(kDestination);
  write(code);
}

void BlockCopier::write(Assembler& code) {
  if (code.here() > kEnd) fail("it runs too much different code");
  runner_.write(code.start(), code.code());
  next_free_ = code.here();
}

void BlockCopier::add_exit(Assembler& code, Address target) {
  const auto copy = copies_.find(target.value());
  code.bytes({copy != copies_.end() ? kNop : kBreakpoint});
  if (copy == copies_.end()) exits_[code.here().value()] = target;
  code.jump(copy != copies_.end() ? copy->second : code.here());
}

void BlockCopier::add_branch(Assembler& code, const Instruction& instruction, ByteView bytes) {
  if (instruction.flow == Flow::kConditionalJump) {
    if (instruction.condition) {
      code.bytes({static_cast<uint8_t>(0x70 | *instruction.condition)});
    } else if ((bytes[bytes.size() - 2] & 0xfc) == 0xe0 && bytes.size() <= 3) {
      code.bytes(bytes.first(bytes.size() - 1));  // loop and jrcxz
    } else {
      fail("it starts a transaction at {:#x}", instruction.address);
    }
    code.bytes({kExitSize});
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
    code.bytes({0x58});  // pop rax
    if (bytes.size() >= 3 && bytes[bytes.size() - 3] == 0xc2) {
      code.bytes({0x48, 0x8d, 0xa4, 0x24});  // lea rsp, [rsp +
      code.number(load<uint16_t>(bytes, bytes.size() - 2).value());
    }
  }
  code.jump(dispatcher_);
}

Address BlockCopier::copy_of(Address address) {
  if (is_runners_own(address)) return address;
  if (const auto known = copies_.find(address.value()); known != copies_.end())
    return known->second;
  Assembler code(next_free_);
  copies_[address.value()] = code.start();
  std::optional<uint32_t> number = blocks_.size();
  Block& block = blocks_.emplace_back();
  for (Address next = address;;) {
    const ByteView rest = read_code_(next);
    const TracedInstruction& traced = block.emplace_back(rest, next.value());
    const Instruction& instruction = traced.instruction;
    const ByteView bytes = rest.first(instruction.length);
    const bool ends_block = instruction.flow != Flow::kNext || block.size() == kLongestBlock;
    const bool logs_accesses = detail_ == TraceDetail::kAccesses;
    if (logs_accesses) {
      code.log(std::exchange(number, std::nullopt), traced.registers, traced.wide_registers);
    } else if (detail_ == TraceDetail::kValues) {
      code.log(std::exchange(number, std::nullopt), traced.values_logged(), {});
    } else if (detail_ == TraceDetail::kBlocks) {
      code.log(std::exchange(number, std::nullopt), 0, {});
    } else if (ends_block) {
      code.count(block.size());
    }
    if (instruction.flow != Flow::kNext && instruction.flow != Flow::kStop) {
      add_branch(code, instruction, bytes);
      break;
    }
    code.run(make_portable(bytes, instruction.address), true);
    if (traced.is_repeated && logs_accesses)
      code.log(std::nullopt, mask_of(kRsi) | mask_of(kRdi), {});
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
  Assembler code(next_free_);
  // The first trap comes after the instruction that follows popf.
  code.bytes(
      {0x68, 0x00, 0x01, 0x00, 0x00, 0x9d, 0xff, 0x25, 0, 0, 0, 0});  // push TF; popf; jmp [rip]
  code.bytes(bytes_of(address));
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
  Assembler code(next - 1);
  code.bytes({kNop});
  code.jump(copy_of(exit.mapped()));
  runner_.write(code.start(), code.code());
  return true;
}

}  // namespace microflow
