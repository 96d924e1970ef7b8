// The symbolic state of one run: its registers, flags and memory, each with its concrete value and
// its dependence on the inputs.
//
// The real CPU has already run the call, and has logged the general registers that each instruction
// touches. So the semantics need not be complete. What an unsupported instruction writes is unknown
// until the log shows it, and anything computed from an unknown value is unknown too. If an input
// also went into that value, the dependence is lost, and the caller counts an approximation.
#pragma once

#include <array>
#include <tuple>
#include <vector>

#include "binary/x86/operation.h"
#include "symbolic/semantics/decisions.h"
#include "symbolic/semantics/flags.h"
#include "symbolic/semantics/shadow_memory.h"

namespace microflow {

struct Touch {
  AddressRange range;
  bool writes = false;
  const Term* address = nullptr;  // null unless the address depends on the inputs
  size_t decisions_before = 0;
};

// A comparison of a register or a word in memory with zero.
struct NullTest {
  Address pointer;
  size_t touches_before = 0;
};

class Machine {
 public:
  static constexpr size_t kVectorCount = 32;
  using VectorCells = std::array<Cell, 64>;

  explicit Machine(ShadowMemory::PageSource pages) : memory(std::move(pages)) {}

  void begin_instruction() { has_met_input_ = has_met_unknown_ = false; }
  bool has_met_unknown() const { return has_met_unknown_; }
  bool has_lost_input() const { return has_met_input_ && has_met_unknown_; }
  // Handles an instruction that has no semantics, by making everything that it writes unknown.
  void approximate(const Operation& operation);
  // Sets a register to the value that the real CPU logged. Returns false if that contradicts a
  // symbolic value.
  bool observe(Register reg, uint64_t value);
  void forget(Register reg) { general_.at(reg).reset(); }

  // Calls `action`, and then puts the registers, the flags and memory back as they were.
  template <typename Action>
  void try_out(Action action) {
    const auto saved = std::tuple(general_, flags, vectors);
    memory.checkpoint();
    action();
    memory.roll_back();
    std::tie(general_, flags, vectors) = saved;
  }

  Word known(std::optional<Word> word, unsigned width);
  Word general(Register reg, unsigned width = 64);
  // Writes as an instruction would: a 32-bit write clears the upper bits, and a narrower one keeps
  // them.
  void set_general(Register reg, Word word);
  Word flag(Flag which) { return known(flags.get(which), 1); }
  Word condition(uint8_t code) { return known(flags.condition(code), 1); }

  Word address_of(const Operand& operand, unsigned width = 64);
  Word load(Word address, unsigned size);
  void store(Word address, Word word);
  // `width` applies only to an immediate operand.
  Word read(const Operand& operand, unsigned width = 0);
  void write(const Operand& operand, Word word);

  // Reads any operand as bytes, which may be unknown. The bytes past the operand's size are zero.
  VectorCells read_cells(const Operand& operand);
  void write_cells(const Operand& operand, const VectorCells& cells, bool clears_rest);
  // Records a memory access, and returns its concrete address.
  Address touch(Word address, uint64_t size, bool writes);

  bool test(Word condition, DecisionKind kind = DecisionKind::kCheck);
  uint64_t pin(Word word, DecisionKind kind = DecisionKind::kValue);
  void note_null_test(Word word);

  ShadowMemory memory;
  Flags flags;
  std::array<VectorCells, kVectorCount> vectors;
  uint64_t tls_base = 0;

  Decisions decisions;
  std::vector<Touch> touches;
  std::vector<NullTest> null_tests;

 private:
  void approximate_reading(const Operand& operand);

  std::array<std::optional<Word>, kRegisterCount> general_;
  bool has_met_input_ = false;
  bool has_met_unknown_ = false;
};

}  // namespace microflow
