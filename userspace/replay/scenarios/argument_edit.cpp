#include "replay/scenarios/argument_edit.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "model/argument_places.h"

namespace microflow {
namespace {

using Number = ValueSpec::Number;

constexpr uint64_t kMostGroups = 16;
constexpr uint64_t kLeastCallsPerGroup = 30;
constexpr uint64_t kDrawnCalls = 300;

class Edit {
 public:
  Edit(const Function& function, const std::string& name, const std::string& values)
      : name_(name),
        parameter_(parameter_named(function, name)),
        type_(function.signature ? function.signature->type(parameter_.type)
                                 : Type{.kind = TypeKind::kOpaque, .size = kWord}),
        spec_(values, constants()) {
    const bool is_number = type_.kind <= TypeKind::kPointer &&
                           (type_.kind != TypeKind::kOpaque || !function.signature);
    if (!is_number || type_.size == 0 || type_.size > kWord || parameter_.is_indirect) {
      fail("{} is a {}; only numbers, enums and pointers can be set", name, type_.name);
    }
    if (parameter_.pieces.size() != 1 || parameter_.pieces[0].place == Place::kNowhere ||
        parameter_.pieces[0].place == Place::kConstant) {
      fail("the compiler has optimised {} away", name);
    }
    if (parameter_.pieces[0].place == Place::kVector &&
        (function.unseen_vectors >> parameter_.pieces[0].where & 1) != 0) {
      fail("{} has been used already where held calls begin", name);
    }
    const TypeKind kind =
        type_.kind == TypeKind::kEnum ? function.signature->type(type_.target).kind : type_.kind;
    const Number span = std::ldexp(1.0L, static_cast<int>(type_.size) * 8);
    const bool is_signed = kind == TypeKind::kSigned || kind == TypeKind::kChar;
    least_ = is_signed || kind == TypeKind::kOpaque ? -span / 2 : 0;
    most_ = kind == TypeKind::kBool ? 1 : (is_signed ? span / 2 : span) - 1;
  }

  const ValueSpec& spec() const { return spec_; }

  // Returns "NAME=VALUE".
  std::string apply(Call& call, Number value) const {
    const uint64_t bits = type_.kind == TypeKind::kFloat ? float_bits(value) : integer_bits(value);
    const Piece& piece = parameter_.pieces.front();
    if (piece.place == Place::kRegister) {
      call.registers.general.at(piece.where) = bits;
    } else if (piece.place == Place::kStack) {
      const ByteView bytes = bytes_of(bits).first(type_.size);
      call.buffers.push_back(
          {0, call.registers.stack_pointer() + piece.where, {bytes.begin(), bytes.end()}, {}});
    } else if (call.vector_registers) {
      call.vector_registers->xmm.at(piece.where)[0] = bits;
    } else {
      fail(
          "{} is a floating-point argument, which can be set only in calls recorded with --capture "
          "hold",
          name_);
    }
    return type_.kind == TypeKind::kFloat ? fmt::format("{}={:g}", name_, value)
                                          : fmt::format("{}={:.0f}", name_, value);
  }

 private:
  static Parameter parameter_named(const Function& function, const std::string& name) {
    const auto parameter = find_parameter(function, name);
    if (!parameter)
      fail("{} has no argument '{}'; it has {}", function.name, name, parameter_names(function));
    return *parameter;
  }

  std::vector<std::pair<std::string, Number>> constants() const {
    std::vector<std::pair<std::string, Number>> names = {{"false", 0}, {"true", 1}};
    for (const auto& [name, value] : type_.enumerators) names.emplace_back(name, value);
    return names;
  }

  uint64_t float_bits(Number value) const {
    if (type_.size == sizeof(float)) return std::bit_cast<uint32_t>(static_cast<float>(value));
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  }

  uint64_t integer_bits(Number value) const {
    if (!spec_.count()) value = std::clamp(std::round(value), least_, most_);
    if (value != std::round(value) || value < least_ || value > most_) {
      fail("{} does not fit {}, which takes whole numbers from {:.0f} to {:.0f}", value, name_,
           least_, most_);
    }
    const uint64_t bits = value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                                    : static_cast<uint64_t>(value);
    // Callers extend a narrow argument to 32 bits, and no farther.
    return type_.size == kWord ? bits : static_cast<uint32_t>(bits);
  }

  std::string name_;
  Parameter parameter_;
  Type type_;
  ValueSpec spec_;
  Number least_ = 0;
  Number most_ = 0;
};

}  // namespace

void edit_arguments(const Function& function, const std::vector<std::string>& settings,
                    std::vector<Subject>& subjects) {
  std::vector<Edit> edits;
  uint64_t combinations = 1;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) fail("'{}' is not ARG=SPEC", setting);
    const Edit& edit =
        edits.emplace_back(function, setting.substr(0, equals), setting.substr(equals + 1));
    combinations =
        std::min(combinations * std::min(edit.spec().count().value_or(kDrawnCalls), kDrawnCalls),
                 kDrawnCalls);
  }
  // Calls that cannot be timed have no memory to run on.
  std::erase_if(subjects, [](const Subject& subject) { return !subject.timeable(); });
  const size_t originals = subjects.size();
  const bool has_groups = combinations <= kMostGroups;
  const size_t wanted =
      std::max(originals, has_groups ? combinations * kLeastCallsPerGroup : combinations);
  for (size_t index = originals; index < wanted && originals > 0; ++index)
    subjects.push_back(subjects[index % originals]);

  std::mt19937_64 random(1);
  for (size_t index = 0; index < subjects.size(); ++index) {
    Subject& subject = subjects[index];
    subject.call.origin = Origin::kEdited;
    subject.call.exactness = Exactness::kAtEntry;
    std::vector<std::string> values;
    uint64_t position = index;
    for (const Edit& edit : edits) {
      values.push_back(edit.apply(subject.call, edit.spec().at(position, subjects.size(), random)));
      if (has_groups) position /= edit.spec().count().value();
    }
    if (has_groups && combinations > 1) subject.group = join(values, " ");
  }
}

}  // namespace microflow
