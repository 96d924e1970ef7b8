// Lets a build whose data is laid out differently run on the calls of one address space.
//
// Each call first runs in the baseline, which shows the objects that it uses. An object that has
// not grown keeps its address, so that it can still be freed; an array closes up towards its start.
// One that has grown moves, to the same place for every call.
//
// Memory that no typed pointer leads to is left as it is. It could hold an object that has changed,
// so the new build may read only those bytes of it that the baseline reads.
#pragma once

#include <set>

#include "replay/layouts/object_finder.h"
#include "replay/layouts/restored_effects.h"
#include "replay/scenarios/space_replay.h"

namespace microflow {

class LayoutConverter {
 public:
  // A call in the baseline, and in the new build.
  using CallPair = std::array<Subject*, 2>;

  LayoutConverter(const TypePairs& types, const Function& function, SpaceReplay& baseline,
                  SpaceReplay& changed);
  LayoutConverter(const LayoutConverter&) = delete;
  LayoutConverter& operator=(const LayoutConverter&) = delete;

  // Checks the calls in the new build, on converted memory. The baseline's have been checked.
  void check(const std::vector<CallPair>& calls, const std::function<void()>& on_call);
  RestoredEffects restore(const Call& call, const CallEffects& baseline, CallEffects changed);
  // If so, the check has not compared the result with production's, since its pointers may have
  // been rewritten.
  bool has_pointer_result() const { return types_[types_.result].has_pointers; }

  // For each of the new build's lines that holds converted data, a line that held some of it.
  std::map<Address, Address> recorded_lines(const Subject& call) const;

  // The calls that cannot be converted, by their reason.
  const std::map<std::string, uint64_t>& refusals() const { return refusals_; }
  // The calls that failed their check, where a guess of the conversion may be to blame.
  const std::map<RowId, std::string>& doubtful_failures() const { return doubtful_failures_; }
  // The changed types that the converted calls have used.
  const std::set<PairId>& converted_types() const { return converted_types_; }

 private:
  struct ConvertedCall {
    CallEffects baseline;  // until it has been checked
    FoundObjects found;
    std::optional<ConvertedMemory> memory;
  };

  std::vector<TypedObject> parts_of(const Parameter& parameter, PairId type,
                                    const Call& call) const;
  std::vector<TypedObject> roots_of(const Call& call) const;
  bool must_move(const TypedObject& object) const;
  void place_moved_objects();
  std::string convert(const CallPair& call, ConvertedCall& converted);
  std::string audit(const Subject& call, ConvertedCall& converted, Sandbox& sandbox);
  void refuse(Subject& call, const std::string& reason);
  void note_converted(PairId type);

  const TypePairs& types_;
  const Function& function_;
  SpaceReplay& baseline_;
  SpaceReplay& changed_;
  std::map<RowId, ConvertedCall> calls_;
  std::map<Address, Address> places_;  // of the objects that move, by their recorded start
  std::map<std::string, uint64_t> refusals_;
  std::map<RowId, std::string> doubtful_failures_;
  std::set<PairId> converted_types_;
};

}  // namespace microflow
