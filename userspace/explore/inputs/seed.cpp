#include "explore/inputs/seed.h"

#include <algorithm>
#include <cctype>

namespace microflow {
namespace {

Word stored_form(const Variable& variable, uint64_t value, bool is_symbolic) {
  const Word word(value, variable.term->width, is_symbolic ? variable.term : nullptr);
  return word * word.like(variable.scale) + variable.base;
}

Word placed_in_register(const Variable& variable, Word word, Word whole) {
  // Clang counts on callers to widen small arguments to 32 bits.
  if (variable.fills_register)
    return zero_extended(variable.is_signed && word.width < 32 ? sign_extended(word, 32) : word,
                         64);
  const unsigned low = 8 * variable.offset;
  const unsigned end = low + word.width;
  if (low > 0) word = joined(word, bits_of(whole, 0, low));
  return end < 64 ? joined(bits_of(whole, end, 64 - end), word) : word;
}

}  // namespace

bool sounds_like_length(std::string name) {
  for (char& each : name) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return name == "n" || has("len") || has("size") || has("count") || has("num");
}

void write_to_buffers(Call& call, Address address, ByteView bytes) {
  for (Buffer& buffer : call.buffers) {
    const AddressRange shared = buffer.range().intersect({address, address + bytes.size()});
    if (!shared.empty())
      std::memcpy(&buffer.at_entry[shared.start - buffer.address], &bytes[shared.start - address],
                  shared.size());
  }
}

void Seed::apply(const Input& values, Call& into) const {
  for (size_t index = 0; index < variables.size(); ++index) {
    const Variable& variable = variables[index];
    const Word word = stored_form(variable, values[index], false);
    if (variable.place == Place::kStack) {
      write_to_buffers(into, Address(variable.where), bytes_of(word.bits).first(variable.size()));
      continue;
    }
    uint64_t& reg = variable.place == Place::kRegister
                        ? into.registers.general.at(variable.where)
                        : into.vector_registers.value().xmm.at(variable.where).at(0);
    reg = placed_in_register(variable, word, Word(reg, 64)).bits;
  }
}

void Seed::install(const Input& values, const Call& applied, Machine& machine) const {
  machine.tls_base = applied.thread.tls_base;
  for (uint8_t reg = 0; reg < kRegisterCount; ++reg)
    machine.observe(static_cast<Register>(reg), applied.registers.general.at(reg));
  const VectorRegisters vectors = applied.vector_registers.value_or(VectorRegisters());
  for (size_t word = 0; word < 2 * vectors.xmm.size(); ++word) {
    spread(Word(vectors.xmm.at(word / 2).at(word % 2), 64),
           {&machine.vectors.at(word / 2).at(word % 2 * kWord), kWord});
  }
  for (size_t index = 0; index < variables.size(); ++index) {
    const Variable& variable = variables[index];
    const Word word = stored_form(variable, values[index], true);
    const auto reg = static_cast<Register>(variable.where);
    if (variable.place == Place::kStack) {
      machine.memory.write(Address(variable.where), word);
    } else if (variable.place == Place::kVector) {
      spread(word, {&machine.vectors.at(variable.where).at(variable.offset), variable.size()});
    } else {
      machine.set_general(reg, placed_in_register(variable, word, machine.general(reg)));
    }
  }
  // The return address points into the runner, so mark it as unknown.
  for (uint64_t offset = 0; offset < kWord; ++offset)
    machine.memory.at(applied.registers.stack_pointer() + offset) = {};
}

std::vector<const Term*> Seed::length_limits() const {
  std::vector<const Term*> limits;
  for (const InputArea& region : regions) {
    for (const size_t index : region.lengths) {
      const Term* length = variables[index].term;
      if (region.count() < length->bounds.high)
        limits.push_back(length->owner->within(length, {0, region.count()}));
    }
  }
  return limits;
}

const InputArea* Seed::region_named(std::string_view name) const {
  const auto found = std::ranges::find(regions, name, &InputArea::name);
  return found == regions.end() ? nullptr : &*found;
}

}  // namespace microflow
