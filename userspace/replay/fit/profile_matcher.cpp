#include "replay/fit/profile_matcher.h"

#include <algorithm>

#include "base/clock.h"

namespace microflow {
namespace {

// An address that no call runs, if the space does not have that code.
Address address_in(const std::vector<Mapping>& mappings, const FilePlace& place) {
  for (const Mapping& mapping : mappings) {
    if (mapping.object && mapping.path == place.path &&
        place.offset - mapping.file_offset < mapping.range.size())
      return mapping.range.start + (place.offset - mapping.file_offset);
  }
  return {};
}

}  // namespace

AddressedSamples samples_in(const std::vector<Mapping>& mappings, const Profile& production) {
  SampleCounts total;
  for (const auto& [place, counts] : production) {
    total.unprobed += counts.unprobed;
    total.probed += counts.probed;
  }
  // Probes change the state that a call runs in, so their windows are used only for want of others.
  AddressedSamples samples{
      .is_unprobed = total.unprobed >= std::min(total.probed, 5 * ProfileMatcher::kLeastSamples)};
  // More samples than this add nothing but time, so they are thinned.
  constexpr double kMostUsed = 20000;
  const auto used = [&](const SampleCounts& counts) {
    return static_cast<double>(counts.unprobed + (samples.is_unprobed ? 0 : counts.probed));
  };
  const double kept = std::min(1.0, kMostUsed / (used(total) + 1));
  std::mt19937_64 random(production.size());
  for (const auto& [place, counts] : production) {
    samples.counts[address_in(mappings, place)] += static_cast<uint64_t>(
        std::min(kMostUsed, kept * used(counts)) + std::uniform_real_distribution()(random));
  }
  return samples;
}

ProfileMatcher::ProfileMatcher(const Profile& production, SpaceReplay& space) : space_(space) {
  if (space.code_kinds().empty()) return;
  uint64_t slow_loads = 0;
  for (const auto& [place, counts] : production) {
    slow_loads += counts.slow_loads;
    if (counts.slow_load_cycles > 0)
      load_cycles_[address_in(space.mappings(), place)] += counts.slow_load_cycles;
  }
  if (slow_loads < kLeastSamples) load_cycles_.clear();
  const AddressedSamples samples = samples_in(space.mappings(), production);
  is_unprobed_ = samples.is_unprobed;
  for (const auto& [address, count] : samples.counts) {
    if (space.code_kinds().kind_of(address) == CodeKinds::kNeverRun) {
      unreplayed_count_ += count;
    } else {
      samples_[address] += count;
      sample_count_ += count;
    }
  }
}

void ProfileMatcher::mark_stalls() const {
  const auto place = load_cycles_.empty() ? &Line::sampled_at : &Line::read_at;
  const std::map<Address, uint64_t>& stalls = load_cycles_.empty() ? samples_ : load_cycles_;
  std::map<Address, uint64_t> line_counts;
  for (const Subject* subject : space_.subjects()) {
    for (const Line& line : subject->footprint.lines) ++line_counts[line.*place];
  }
  for (Subject* subject : space_.subjects()) {
    for (Line& line : subject->footprint.lines) {
      const auto samples = stalls.find(line.*place);
      if (samples == stalls.end()) continue;
      // An instruction that seldom reads a new line has its samples for some other reason.
      line.stall =
          static_cast<float>(samples->second) / (static_cast<float>(line_counts[line.*place]) +
                                                 static_cast<float>(space_.subjects().size()) / 4);
    }
  }
}

std::optional<ProfileMatch> ProfileMatcher::match(Experiment experiment) {
  constexpr uint64_t kMostSamples = 2000;
  const uint64_t wanted = std::clamp<uint64_t>(3 * sample_count_, 300, kMostSamples);
  const int64_t deadline_ns = monotonic_ns() + kSecond;
  experiment.purpose = Purpose::kSample;
  std::map<Address, SharedSamples> both;
  for (const auto& [address, count] : samples_) both[address].reference = count;
  uint64_t count = 0;
  for (uint64_t pass = 0; count < wanted && monotonic_ns() < deadline_ns; ++pass) {
    space_.measure(experiment, space_.subjects(), pass);
    for (const Address address : space_.take_samples()) {
      if (space_.code_kinds().kind_of(address) == CodeKinds::kNeverRun) continue;
      ++both[address].other;
      ++count;
    }
  }
  if (count < kLeastSamples) return std::nullopt;
  std::vector<SharedSamples> instructions;
  instructions.reserve(both.size());
  for (const auto& [address, each] : both)
    instructions.push_back({each.reference, each.other, space_.code_kinds().kind_of(address)});
  const uint64_t all = sample_count_ + unreplayed_count_;
  return ProfileMatch{compare_profiles(instructions), all, is_unprobed_,
                      static_cast<double>(unreplayed_count_) / static_cast<double>(all)};
}

}  // namespace microflow
