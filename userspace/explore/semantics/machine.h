// The registers, flags and memory of one run, as far as they are known, with how each depends on
// the inputs.
//
// The real CPU has run the call already, and has logged the general registers that each instruction
// touches. So nothing here has to be complete: what an instruction without semantics writes is
// unknown, until the log shows it. Whatever is computed from something unknown is unknown too. If
// an input went into it as well, that dependence is lost, and the caller counts an approximation.
#pragma once

#include <array>
#include <vector>

#include "binary/operation.h"
#include "explore/decisions.h"
#include "explore/flags.h"
#include "explore/shadow_memory.h"

namespace microflow {

struct Touch {
  AddressRange range;
  bool writes = false;
  const Term* address = nullptr;  // if it depends on the inputs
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
  // For an instruction without semantics.
  void approximate(const Operation& operation);
  // Takes the CPU's word for it. False if that overrules a value which depends on the inputs.
  bool observe(Register reg, uint64_t value);
  void forget(Register reg) { general_.at(reg).reset(); }

  Word known(std::optional<Word> word, unsigned width);
  Word general(Register reg, unsigned width = 64);
  // As an instruction would: 32 bits clear the rest, and fewer leave it.
  void set_general(Register reg, Word word);
  Word flag(Flag which) { return known(flags.get(which), 1); }
  Word condition(uint8_t code) { return known(flags.condition(code), 1); }

  Word address_of(const Operand& operand, unsigned width = 64);
  Word load(Word address, unsigned size);
  void store(Word address, Word word);
  // An immediate has the width given.
  Word read(const Operand& operand, unsigned width = 0);
  void write(const Operand& operand, Word word);

  // Any operand as bytes, which need not be known. Past its size they are zero.
  VectorCells read_cells(const Operand& operand);
  void write_cells(const Operand& operand, const VectorCells& cells, bool clears_rest);
  // Notes the access, and returns the address as a number.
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
