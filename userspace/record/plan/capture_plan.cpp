#include "record/plan/capture_plan.h"

#include <algorithm>
#include <deque>

#include "model/argument_places.h"

namespace microflow {
namespace {

// A pointer may lead to an array or to something untyped, so replay gets at least this much.
constexpr uint16_t kGuessedSize = 512;
// Strings and allocators often keep a length just before the pointer.
constexpr uint16_t kHeaderSize = 32;
constexpr uint16_t kNestedGuessedSize = 64;
// Pointers are followed from this many elements of an array or a sequence.
constexpr uint64_t kElementsFollowed = 8;

uint16_t capped(uint64_t size) { return std::min<uint64_t>(size, kMaxBufferSize); }

// Where a value is: in a parameter's pieces, or else behind an earlier buffer's pointer.
struct Site {
  const Parameter* parameter = nullptr;
  uint16_t buffer = 0;
  uint64_t offset = 0;
  // The value may be absent, as in a case of a variant, and its pointers may then lead anywhere.
  bool is_tentative = false;

  Site operator+(uint64_t bytes) const { return {parameter, buffer, offset + bytes, is_tentative}; }
};

class Planner {
 public:
  Planner(const Signature& signature, std::vector<BufferPlan>& plans, bool for_replay)
      : signature_(signature), plans_(plans), for_replay_(for_replay) {}

  void run() {
    if (signature_.result.is_indirect) {
      add({.pointer = {kRdi},
           .at_exit = true,
           .size = capped(signature_.type(signature_.result.type).size)},
          true);
    }
    for (const Parameter& parameter : signature_.parameters) {
      if (parameter.is_indirect) {
        follow({&parameter}, parameter.type, true);
      } else {
        visit({&parameter}, parameter.type, true);
      }
    }
    // Breadth first, so that a full plan leaves out only what is farthest from the arguments.
    for (; !pending_.empty(); pending_.pop_front())
      visit(pending_.front().first, pending_.front().second, false);
  }

 private:
  static std::optional<WordSource> operand_at(const Site& site) {
    if (site.parameter == nullptr) {
      if (site.offset + kWord > kMaxBufferSize) return std::nullopt;
      return WordSource{site.buffer, static_cast<uint16_t>(site.offset)};
    }
    uint64_t start = 0;
    for (const Piece& piece : site.parameter->pieces) {
      if (piece.place == Place::kRegister && site.offset == start) {
        return WordSource{static_cast<Register>(piece.where)};
      }
      // The first buffer is the stack.
      if (piece.place == Place::kStack && site.offset - start < piece.size) {
        return operand_at({nullptr, 0, piece.where + site.offset - start});
      }
      start += piece.size;
    }
    return std::nullopt;
  }

  std::optional<Site> add(BufferPlan copy, bool is_argument, const Site& from = {}) {
    if (plans_.size() == kMaxBuffers) return std::nullopt;
    copy.named_size = copy.size;
    if (for_replay_ && (copy.extent == Extent::kFixed || copy.extent == Extent::kString)) {
      copy.size = std::max(copy.size, is_argument ? kGuessedSize : kNestedGuessedSize);
      copy.lead = kHeaderSize;
    }
    // Only memory that an argument points to directly is copied again at the exit. Memory farther
    // away may be shared with other threads, so its changes say nothing about this call.
    copy.at_exit = (copy.at_exit || (for_replay_ && is_argument)) && !from.is_tentative;
    plans_.push_back(copy);
    return Site{nullptr, static_cast<uint16_t>(plans_.size() - 1), 0, from.is_tentative};
  }

  void follow(const Site& pointer, TypeId target, bool is_argument) {
    const auto operand = operand_at(pointer);
    const Type& type = signature_.type(target);
    const uint16_t size = type.kind == TypeKind::kOpaque ? 0 : capped(type.size);
    if (!operand || (size == 0 && !(for_replay_ && is_argument))) return;
    if (const auto site = add({.pointer = *operand, .size = size}, is_argument, pointer))
      pending_.emplace_back(*site, target);
  }

  void visit_pointer(const Site& site, const Type& type, bool is_argument) {
    const TypeKind target = signature_.type(type.target).kind;
    if (type.kind == TypeKind::kReference || target == TypeKind::kStruct ||
        target == TypeKind::kSequence) {
      follow(site, type.target, is_argument);
    } else if (target != TypeKind::kChar) {
      follow(site, Signature::kVoid, is_argument);  // printed as an address
    } else if (const auto operand = operand_at(site)) {
      add({.pointer = *operand, .extent = Extent::kString}, is_argument, site);
    }
  }

  void visit_sequence(const Site& site, const Type& type) {
    const auto& [data_offset, count_offset, end_offset] = type.sequence;
    const uint64_t element_size = signature_.type(type.target).size;
    const auto data = operand_at(site + data_offset);
    const auto length = operand_at(site + count_offset.value_or(end_offset.value_or(data_offset)));
    if (!data || !length) return;
    BufferPlan copy{*data, *length, Extent::kFixed, for_replay_, capped(element_size * type.count),
                    0};
    if (count_offset || end_offset) {
      copy.extent = count_offset ? Extent::kCounted : Extent::kBounded;
      copy.size = capped(element_size);
    }
    if (const auto elements = add(copy, false, site)) {
      for (uint64_t i = 0; i < kElementsFollowed; ++i)
        pending_.emplace_back(*elements + i * element_size, type.target);
    }
  }

  // Copies the first few nodes. A tree's first is its leftmost, and after that come its right
  // child, if it has one, its parent, and the parent's right child.
  void visit_nodes(Site site, const Type& type) {
    const uint16_t size = capped(type.node.value + signature_.type(type.target).size);
    const auto copy_node = [&](const Site& pointer) {
      const auto operand = operand_at(pointer);
      const auto node =
          operand ? add({.pointer = *operand, .size = size}, false, pointer) : std::nullopt;
      if (node) pending_.emplace_back(*node + type.node.value, type.target);
      return node;
    };
    site.is_tentative = true;
    const auto first = copy_node(site + type.sequence.data_offset);
    const auto second = first ? copy_node(*first + type.node.next) : std::nullopt;
    if (!second) return;
    const auto third =
        copy_node(type.node.is_tree ? *first + type.node.parent : *second + type.node.next);
    if (third && type.node.is_tree) copy_node(*third + type.node.next);
  }

  void visit_deque(const Site& site, const Type& type) {
    const uint64_t start = type.sequence.data_offset;
    visit_sequence(site, {.target = type.target, .sequence = {start, {}, start + 2 * kWord}});
  }

  void visit(Site site, TypeId id, bool is_argument) {
    const Type& type = signature_.shown(id);
    site.is_tentative |= type.kind == TypeKind::kChoice && type.members.size() > 2;
    if (plans_.size() == kMaxBuffers || site.offset >= kMaxBufferSize) return;
    if (type.kind == TypeKind::kPointer || type.kind == TypeKind::kReference) {
      visit_pointer(site, type, is_argument);
    } else if (type.kind == TypeKind::kSequence) {
      visit_sequence(site, type);
    } else if (type.kind == TypeKind::kNodes && type.target != Signature::kVoid) {
      visit_nodes(site, type);
    } else if (type.kind == TypeKind::kDeque) {
      site.is_tentative = true;
      visit_deque(site, type);
    } else if (type.kind == TypeKind::kArray) {
      for (uint64_t i = 0; i < std::min(type.count, kElementsFollowed); ++i) {
        visit(site + i * signature_.type(type.target).size, type.target, false);
      }
    }
    for (const Member& member : type.members)
      visit(site + member.offset(), member.type, is_argument);
  }

  const Signature& signature_;
  std::vector<BufferPlan>& plans_;
  bool for_replay_;
  std::deque<std::pair<Site, TypeId>> pending_;
};

BufferPlan guess_at(Register reg) {
  return {.pointer = {reg},
          .at_exit = true,
          .size = kGuessedSize,
          .lead = kHeaderSize,
          .is_guess = true};
}

// The argument registers that may hold a pointer which the signature does not describe.
RegisterMask untyped_registers(const Function& function, RegisterMask used) {
  const RegisterMask mask = used & ~function.unseen_registers;
  if (!function.signature) return mask;
  const Signature& signature = *function.signature;
  const auto is_lost = [](const Parameter& each) { return each.pieces.empty(); };
  if (!signature.is_variadic && std::ranges::none_of(signature.parameters, is_lost)) return 0;
  return mask & ~argument_registers(signature);
}

}  // namespace

std::vector<BufferPlan> plan_buffers(const Function& function, CaptureMode capture,
                                     RegisterMask used) {
  const bool for_replay = capture >= CaptureMode::kLive;
  if (capture == CaptureMode::kNone || (!for_replay && !function.signature)) return {};
  const uint16_t named = function.signature ? capped(stack_arguments_end(*function.signature)) : 0;
  const uint16_t size = for_replay ? std::max(named, kGuessedSize) : named;
  std::vector<BufferPlan> plans = {{.pointer = {kRsp}, .size = size, .named_size = named}};
  for (const Register reg : kArgumentRegisters) {
    if (for_replay && (untyped_registers(function, used) & mask_of(reg)) != 0)
      plans.push_back(guess_at(reg));
  }
  if (function.signature) Planner(*function.signature, plans, for_replay).run();
  return plans;
}

std::vector<BufferPlan> plan_region_buffers(CaptureMode capture, RegisterMask inputs,
                                            uint64_t frame_size) {
  if (capture < CaptureMode::kLive) return {};
  const auto size = static_cast<uint16_t>(
      std::min<uint64_t>(frame_size + kGuessedSize, kMaxBufferSize - kRedZoneSize));
  std::vector<BufferPlan> plans = {
      {.pointer = {kRsp}, .at_exit = true, .size = size, .lead = kRedZoneSize}};
  for (uint8_t reg = 0; reg < kRegisterCount; ++reg) {
    if ((inputs >> reg & 1) != 0) plans.push_back(guess_at(static_cast<Register>(reg)));
  }
  return plans;
}

}  // namespace microflow
