#include "binary/dwarf/rust_abi.h"

#include <algorithm>
#include <set>

#include "binary/dwarf/type_reader.h"

namespace microflow {
namespace {

struct Scalar {
  uint64_t offset = 0;
  uint64_t size = 0;
  bool is_float = false;

  auto operator<=>(const Scalar&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Collects the scalars of every variant. Returns false for a type that rustc treats as plain
// memory.
bool collect_scalars(const Die& named, uint64_t offset, int depth, std::set<Scalar>& scalars) {
  const Die type = named.peeled();
  const int tag = type.tag();
  const bool is_group = type.is_class() || tag == DW_TAG_variant_part || tag == DW_TAG_variant;
  if (!type || depth > 24 || scalars.size() > 2) return false;
  if (!is_group) {
    if (size_of(type) == 0) return true;
    scalars.insert({offset, size_of(type), type.number(DW_AT_encoding) == DW_ATE_float});
    return tag != DW_TAG_array_type;
  }
  return std::ranges::all_of(type.children(), [&](const Die& child) {
    if (child.tag() == DW_TAG_variant_part || child.tag() == DW_TAG_variant)
      return collect_scalars(child, offset, depth + 1, scalars);
    return !child.is_field() ||
           collect_scalars(child.type(), offset + bit_offset_of(child).value_or(0) / 8, depth + 1,
                           scalars);
  });
}

// One or two scalars each get a register. Other values get one if they fit, and are otherwise
// passed by address, for which this gives nullopt.
std::optional<std::vector<Scalar>> scalars_of(const Die& type) {
  const uint64_t size = size_of(type.peeled());
  if (size == 0) return std::vector<Scalar>();
  std::set<Scalar> found;
  if (collect_scalars(type, 0, 0, found) && !found.empty() && found.size() <= 2) {
    const Scalar first = *found.begin();
    if (found.size() == 1 && first.size == 2 * kWord) return {{{0, kWord}, {kWord, kWord}}};
    if (size <= 2 * kWord &&
        (found.size() == 1 ? first.size == size
                           : first.offset + first.size <= found.rbegin()->offset))
      return std::vector(found.begin(), found.end());
  }
  if (size > kWord) return std::nullopt;
  return {{{0, size}}};
}

class Placer {
 public:
  explicit Placer(std::span<const Register> registers) : registers_(registers) {}

  void place(const Die& type, Parameter& parameter) {
    const auto scalars = scalars_of(type);
    parameter.is_indirect = !scalars;
    uint64_t end = 0;
    for (const Scalar& scalar : scalars.value_or(std::vector<Scalar>{{0, kWord}})) {
      if (scalar.offset > end)
        parameter.pieces.push_back({Place::kNowhere, 0, scalar.offset - end});
      parameter.pieces.push_back(next_piece(scalar));
      end = scalar.offset + scalar.size;
    }
    if (parameter.pieces.empty()) parameter.pieces.push_back({Place::kNowhere, 0, 0});
  }

 private:
  Piece next_piece(const Scalar& scalar) {
    constexpr uint64_t kVectorArguments = 8;
    if (scalar.is_float && vectors_ < kVectorArguments)
      return {Place::kVector, vectors_++, scalar.size};
    if (scalar.is_float || integers_ == registers_.size())
      return {Place::kStack, stack_ += kWord, scalar.size};
    return {Place::kRegister, registers_[integers_++], scalar.size};
  }

  std::span<const Register> registers_;
  size_t integers_ = 0;
  uint64_t vectors_ = 0;
  uint64_t stack_ = 0;
};

}  // namespace

void place_rust_values(const Die& result, const std::vector<Die>& dies, Signature& signature) {
  static constexpr std::array kResultRegisters = {kRax, kRdx};
  if (result.peeled()) Placer(kResultRegisters).place(result, signature.result);
  const std::span<const Register> registers = kArgumentRegisters;
  Placer placer(registers.subspan(signature.result.is_indirect ? 1 : 0));
  for (size_t index = 0; index < dies.size(); ++index)
    placer.place(dies[index].type(), signature.parameters[index]);
}

}  // namespace microflow
