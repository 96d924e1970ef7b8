#include "explore/search/frontier.h"

#include <bit>

#include "base/error.h"

namespace microflow {
namespace {

constexpr size_t kLongestQueue = 8192;

uint64_t key_of(const Seed& seed, const Decision& decision) {
  return mixed(decision.history, seed.number);
}

uint64_t bucket_of(uint32_t visit) { return visit < 4 ? visit : 1 + std::bit_width(visit); }

size_t most_outcomes(DecisionKind kind) {
  switch (kind) {
    case DecisionKind::kTarget: return 1024;
    case DecisionKind::kWindow: return 4;
    default: return 300;
  }
}

}  // namespace

uint64_t Frontier::score_of(const Queue& queue) const {
  const Decision& first = queue.first;
  uint64_t weight = queue.is_promising ? 3 : 8;
  if (first.kind >= DecisionKind::kValue) weight *= 4;
  if (first.kind == DecisionKind::kTarget) weight = 2;
  if (first.kind == DecisionKind::kBranch && !coverage_.has({first.site, first.other_way}))
    weight = coverage_.is_own(first.site) ? 1 : 2;
  return (queue.turns + 1) * weight;
}

size_t Frontier::queue_for(const Decision& decision, bool is_promising) {
  const uint64_t variety = 16 * bucket_of(decision.visit) +
                           2 * static_cast<uint64_t>(decision.kind) + (is_promising ? 1 : 0);
  const auto [known, is_new] = queue_numbers_.try_emplace(
      mixed(mixed(mixed(0, decision.site.value()), decision.other_way.value()), variety),
      queues_.size());
  if (is_new) queues_.push_back({decision, is_promising});
  return known->second;
}

void Frontier::enqueue(size_t queue, uint64_t key) {
  if (queues_[queue].keys.empty()) turns_.emplace(score_of(queues_[queue]), queue);
  queues_[queue].keys.push_back(key);
}

void Frontier::add_outcome(std::unique_ptr<Fork>& fork, const Decision& decision) {
  if (!fork || !fork->outcomes.emplace(decision.outcome, decision.holds).second) return;
  if (is_two_way(decision.kind)) return fork.reset();
  if (fork->outcomes.size() <= most_outcomes(decision.kind)) return;
  gaps_.add(fmt::format("an address or a count at {} has more values than were tried",
                        symbols_.place_of(decision.site)));
  fork.reset();
}

void Frontier::add(const Seed& seed, const Input& input, std::span<const Decision> decisions,
                   bool is_promising) {
  const auto constraints = std::make_shared<PathConstraints>(PathConstraints{&seed, input});
  constraints->conditions.reserve(decisions.size());
  bool has_dropped = false;
  for (const Decision& decision : decisions) {
    const auto depth = static_cast<uint32_t>(constraints->conditions.size());
    constraints->conditions.push_back(decision.holds);
    const uint64_t key = key_of(seed, decision);
    if (const auto known = forks_.find(key); known != forks_.end()) {
      add_outcome(known->second, decision);
      continue;
    }
    const size_t queue = queue_for(decision, is_promising);
    if (queues_[queue].keys.size() >= kLongestQueue) {
      ++coverage_.tries({decision.site, decision.other_way}).untried;
      has_dropped = true;
      continue;
    }
    forks_[key] = std::make_unique<Fork>(
        Fork{constraints, depth, decision, {{decision.outcome, decision.holds}}, 0, queue});
    enqueue(queue, key);
  }
  if (has_dropped) gaps_.add("there are more branches to try than can be kept waiting");
}

std::optional<Fork> Frontier::take() {
  while (!turns_.empty()) {
    const auto [score, number] = turns_.top();
    turns_.pop();
    Queue& queue = queues_[number];
    // The stored score may be out of date. Scores only rise, so it is enough to recheck the lowest
    // one, and to reinsert it if it has changed.
    const Fork* fork = nullptr;
    while (score == score_of(queue) && fork == nullptr && !queue.keys.empty()) {
      std::swap(queue.keys[random_() % queue.keys.size()], queue.keys.back());
      fork = forks_.at(queue.keys.back()).get();
      queue.keys.pop_back();
    }
    queue.turns += fork != nullptr ? 1 : 0;
    if (!queue.keys.empty()) turns_.emplace(score_of(queue), number);
    if (fork != nullptr) return *fork;
  }
  return std::nullopt;
}

void Frontier::close(const Fork& fork) {
  forks_.at(key_of(*fork.constraints->seed, fork.decision)).reset();
}

bool Frontier::has_grown(const Fork& fork) const {
  const auto& now = forks_.at(key_of(*fork.constraints->seed, fork.decision));
  return now && now->outcomes.size() > fork.outcomes.size();
}

void Frontier::put_back(const Fork& fork) {
  const uint64_t key = key_of(*fork.constraints->seed, fork.decision);
  if (!forks_.at(key)) return;
  forks_.at(key)->timeouts = fork.timeouts;
  enqueue(fork.queue, key);
}

uint64_t Frontier::count_untried() {
  uint64_t count = 0;
  for (const auto& [key, fork] : forks_) {
    if (!fork) continue;
    ++count;
    EdgeTries& tries = coverage_.tries(fork->edge());
    ++(fork->timeouts > 0 ? tries.undecided : tries.untried);
  }
  return count;
}

}  // namespace microflow
