#include "replay/builds/build_comparison.h"

#include <algorithm>
#include <bit>

#include "binary/compare/changed_code.h"

namespace microflow {

struct BuildComparison::Side {
  PatchedMemory& memory;
  MemoryNames names;
  Sandbox sandbox;
  LayoutConverter* converter = nullptr;

  std::optional<BuildEffects> observe(const Function& function, const Subject& call) {
    CallEffects effects = observe_effects(sandbox, memory, function, call, false);
    if (effects.has_failed) return std::nullopt;
    return BuildEffects{std::move(effects), memory.image()};
  }
};

namespace {

// Enough to name what is wrong. A call that is wrong in more places is not looked into further.
constexpr size_t kMostWrongPlaces = 256;

std::string value_text(uint64_t word, Address word_address, const MemoryName& name) {
  const AddressRange part = name.range.intersect({word_address, word_address + kWord});
  const uint64_t unused_bits = 64 - 8 * part.size();
  const uint64_t high = word >> 8 * (part.start - word_address) << unused_bits;
  if (name.is_signed) return std::to_string(static_cast<int64_t>(high) >> unused_bits);
  if (name.is_float && part.size() == sizeof(double))
    return fmt::format("{}", std::bit_cast<double>(word));
  if (name.is_float && part.size() == sizeof(float))
    return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(high >> unused_bits)));
  return fmt::format("{:#x}", high >> unused_bits);
}

std::string result_text(uint64_t bits, const Function& function) {
  const Type* type =
      function.signature ? &function.signature->type(function.signature->result.type) : nullptr;
  if (type != nullptr && type->name.ends_with("long double")) return fmt::format("{:#x}", bits);
  if (bits >> 32 == 0) return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return fmt::format("{}", std::bit_cast<double>(bits));
}

// For a difference that is not in the bytes of some variable.
ComparedEffects::Difference describe_other(const EffectDifference& difference,
                                           const Function& function) {
  using enum EffectDifference::Kind;
  const bool is_new = difference.address[1] != Address();
  const std::string results =
      fmt::format("{} where the baseline has {}", result_text(difference.value[1], function),
                  result_text(difference.value[0], function));
  switch (difference.kind) {
    case kFree:
      return {"free()",
              is_new ? "frees a block that the baseline keeps"
                     : "keeps a block that the baseline frees",
              true};
    case kAllocation:
      return {
          "malloc()",
          fmt::format("leaves {} blocks allocated than the baseline", is_new ? "more" : "fewer"),
          true};
    case kResult: return {"return", "has the floating-point result " + results, true};
    case kIntegerResult:
      return {"return",
              fmt::format("returns {:#x} where the baseline returns {:#x}", difference.value[1],
                          difference.value[0]),
              true};
    case kMaybeResult:
      return {"return",
              fmt::format("leaves xmm0 at {}; without debug information that may be its result",
                          results)};
    case kUnknownResult:
      return {"return", "has a result whose type is not known well enough to compare it"};
    default: return {"mmap()", "leaves memory that it mapped itself, which cannot be compared"};
  }
}

}  // namespace

bool BuildComparison::is_ignored(const std::string& name) const {
  return std::ranges::any_of(ignored_,
                             [&](const std::string& ignored) { return is_part_of(name, ignored); });
}

std::vector<BuildComparison::Finding> BuildComparison::find_differences(
    const std::array<Side*, 2>& sides, const std::array<const BuildEffects*, 2>& effects,
    const Subject& call, EffectComparison& comparison) const {
  using enum EffectDifference::Kind;
  comparison =
      compare_effects(effects, function_, call.checked.return_mask,
                      sides[1]->converter != nullptr && sides[1]->converter->has_pointer_result(),
                      [&](uint64_t first, uint64_t second) {
                        return sides[0]->memory.has_same_constant(first, sides[1]->memory, second);
                      });
  std::vector<Finding> findings;
  if (comparison.differences.empty()) return findings;
  for (const size_t side : {1, 0})
    sides.at(side)->names.begin_call(call.call, effects.at(side)->effects);
  const bool is_whole = effects[0]->effects.is_whole && effects[1]->effects.is_whole;
  const auto add = [&](ComparedEffects::Difference found) {
    const auto known = std::ranges::find(findings, found.name, &Finding::name);
    if (known == findings.end())
      findings.push_back(std::move(found));
    else if (found.is_wrong && !known->is_wrong)
      *known = std::move(found);
  };
  AddressRange named;
  size_t wrong_places = 0;
  for (const EffectDifference& difference : comparison.differences) {
    if (difference.kind > kNewVariable) {
      add(describe_other(difference, function_));
      continue;
    }
    const bool is_by_new =
        difference.address[0] == Address() ||
        (sides[0] != sides[1] && effects[1]->effects.has_written(difference.address[1]));
    const Address byte = difference.address.at(is_by_new ? 1 : 0);
    if (named.contains(byte) || wrong_places > kMostWrongPlaces) continue;
    MemoryNames& names = sides.at(is_by_new ? 1 : 0)->names;
    MemoryName name = names.name_of(byte);
    if (name.is_padding) continue;
    named = name.range;
    if (name.name.empty()) name.name = "memory";
    const bool is_wrong = difference.kind == kValue && is_whole;
    wrong_places += is_wrong && !is_ignored(name.name) ? 1 : 0;
    const auto known = std::ranges::find(findings, name.name, &Finding::name);
    if (known != findings.end() && (known->is_wrong || !is_wrong)) continue;

    const std::string source = names.source_of(byte);
    const std::string place =
        (name.name.ends_with("()") ? fmt::format("memory that `{}` writes", name.name)
                                   : fmt::format("`{}`", name.name)) +
        (source.empty() ? "" : fmt::format(" ({})", source));
    const Address word(byte.value() / kWord * kWord);
    const auto left_by = [&](size_t side) {
      const auto text = sides.at(side)->memory.text_at(difference.value.at(side));
      return text ? fmt::format("\"{}\"", *text)
                  : value_text(difference.value.at(side), word, name);
    };
    if (difference.kind == kValue) {
      add({name.name,
           fmt::format(
               "leaves {} in {} where the baseline leaves {}{}", left_by(1), place, left_by(0),
               is_whole ? "" : ", in a call too long to tell whether that memory is in use"),
           is_wrong});
    } else if (difference.kind == kUndefined) {
      add({name.name, fmt::format("leaves {} uninitialised, and the baseline does not", place)});
    } else if (difference.kind == kOneSided) {
      add({name.name, fmt::format("{} {}, and {}; that value happened to be there already",
                                  is_by_new ? "writes" : "does not write", place,
                                  is_by_new ? "the baseline does not" : "the baseline does")});
    } else {
      add({name.name, is_by_new ? fmt::format("writes {}, which the baseline lacks", place)
                                : fmt::format("lacks {}, which the baseline writes", place)});
    }
  }
  return findings;
}

void BuildComparison::compare_call(std::array<Side, 2>& sides,
                                   const std::array<Subject*, 2>& call) {
  Verdict& verdict = call[1]->checked.verdict;
  const auto baseline = sides[0].observe(function_, *call[0]);
  auto changed = sides[1].observe(function_, *call[1]);
  if (!baseline || !changed) {
    verdict = {Status::kNotCaptured, "it passed its check, but failed when it was run again"};
    return;
  }
  const AddressRange image = changed->image;
  for (const auto& [start, end] : changed->effects.code_run) {
    if (!image.contains(Address(start))) continue;
    uint64_t& known_end = code_run_[start - image.start.value()];
    known_end = std::max(known_end, end - image.start.value());
  }
  RestoredEffects restored;
  if (LayoutConverter* converter = sides[1].converter) {
    restored = converter->restore(call[1]->call, baseline->effects, std::move(changed->effects));
    changed->effects = std::move(restored.effects);
  }
  EffectComparison comparison;
  std::vector<Finding> findings =
      find_differences({sides.data(), &sides[1]}, {&*baseline, &*changed}, *call[0], comparison);
  for (Finding& finding : findings) {
    if (!restored.doubt.empty() && std::exchange(finding.is_wrong, false))
      finding.detail = with_doubt(finding.detail, restored.doubt);
  }
  for (const auto& [member, problem] : restored.problems)
    findings.push_back({member, fmt::format("writes `{}`, which then {}", member, problem)});
  compared_.bytes += comparison.compared_bytes;
  compared_.integer_results += verdict.compared_return ? 1 : 0;
  compared_.float_results += comparison.compared_float_result ? 1 : 0;
  ++compared_.calls;
  if (verdict.status != Status::kRaced &&
      (comparison.compared_bytes > 0 || comparison.compared_float_result)) {
    verdict.status = Status::kVerified;
    verdict.detail.clear();
  }
  if (findings.empty()) return;
  differing_.emplace_back(call[1], findings);

  // Run the baseline again, unless no finding matters. A value that comes from a clock differs
  // between two runs of the baseline too.
  if (std::ranges::all_of(findings, [&](const Finding& each) {
        return !each.is_wrong || is_ignored(each.name) || unstable_.contains(each.name);
      }))
    return;
  const auto again = sides[0].observe(function_, *call[0]);
  if (!again) return;
  for (const Finding& each :
       find_differences({sides.data(), sides.data()}, {&*baseline, &*again}, *call[0], comparison))
    unstable_.insert(each.name);
}

void BuildComparison::compare(std::deque<SpaceReplay>& spaces,
                              const std::vector<std::array<Subject*, 2>>& calls,
                              LayoutConverter* converter, const std::function<void()>& on_call) {
  const auto side_of = [&](SpaceReplay& space) {
    return Side{space.build(), MemoryNames(space.build(), space.mappings(), function_), Sandbox()};
  };
  std::array sides = {side_of(spaces[0]), side_of(spaces[1])};
  sides[1].converter = converter;
  if (converter != nullptr) {
    for (const auto& [call, detail] : converter->doubtful_failures())
      compared_.add({.name = "return", .detail = detail, .call = call});
  }
  for (const std::array<Subject*, 2>& call : calls) {
    on_call();
    compare_call(sides, call);
  }
  // Only now is it known which names are unstable.
  for (auto& [call, differences] : std::exchange(differing_, {})) {
    Verdict& verdict = call->checked.verdict;
    for (ComparedEffects::Difference& difference : differences) {
      difference.call = call->call.id;
      difference.is_ignored = is_ignored(difference.name);
      if (difference.is_wrong && unstable_.contains(difference.name)) {
        difference.is_wrong = false;
        difference.detail += "; that changes between runs of the baseline too, as a clock does";
      }
      if (!difference.is_ignored && verdict.status != Status::kDiverged &&
          (difference.is_wrong || verdict.status == Status::kVerified)) {
        verdict.status = difference.is_wrong ? Status::kDiverged : Status::kUnchecked;
        verdict.detail = difference.detail;
      }
      compared_.add(difference);
    }
  }
}

ComparedEffects BuildComparison::result(const LinkMap& baseline, const LinkMap& changed,
                                        uint64_t entry) const {
  ComparedEffects result = compared_;
  for (UnrunCode& code : find_unrun_changes(baseline, changed, entry, code_run_))
    result.unrun.push_back({std::move(code.function), code.instructions, std::move(code.lines)});
  return result;
}

}  // namespace microflow
