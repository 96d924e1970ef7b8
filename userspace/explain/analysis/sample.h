// Chooses and prepares the calls that an explanation is based on.
//
// The model is far slower than the CPU, so it times only some of them, the studied calls. The rest
// run before and between those, to leave the caches and the predictors as a stream of real calls
// would.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "base/progress.h"
#include "explain/core/decoded_call.h"
#include "explain/source/own_lines.h"
#include "model/summary.h"
#include "recording/recording.h"
#include "replay/scenarios/space_replay.h"

namespace microflow {

struct SampledCall {
  Subject* subject = nullptr;
  DecodedCall decoded;
  std::vector<Site> sites;         // by InstructionIndex; only for a studied call
  uint64_t instruction_count = 0;  // of the whole call, even if `decoded` is cut
  bool is_studied = false;         // the model times it
  double weight = 0;               // its weight in the means; the weights add up to 1
};

struct SampleRequest {
  std::optional<RowId> call;  // explain only this one, and compare it with the others
  std::vector<CacheRule> rules;
};

class CallSample {
 public:
  // Fails, with the reason, if no call can be run and traced.
  CallSample(Recording& recording, RecordedObjects& objects, const FunctionSummary& function,
             SampleRequest request, const CoreParameters& core, Progress& progress);
  // The same calls as `like`, with the same weights, in another build. Those in `left_out` are not.
  CallSample(const CallSample& like, SpaceReplay& build, const std::set<RowId>& left_out,
             const CoreParameters& core, Progress& progress);
  CallSample(const CallSample&) = delete;
  CallSample& operator=(const CallSample&) = delete;

  SpaceReplay& space() { return *space_; }
  // The space as a list of one, if it is that of the recorded build.
  const std::list<SpaceReplay>& recorded_spaces() const { return recorded_; }
  // Fills in the result's instructions and lines, and the studied calls' sites.
  void map_to_source(SpaceOrigins& origins, ExplainResult& result);
  // The calls, in the order in which production made them.
  const std::vector<SampledCall>& calls() const { return calls_; }
  const std::vector<const SampledCall*>& studied() const { return studied_; }
  const StatusTally& checked() const { return checked_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  bool is_chosen(const Subject& subject) const { return subject.call.id == request_.call; }
  void choose_subjects(const FunctionSummary& function);
  void require_calls(const FunctionSummary& function);
  std::vector<Subject*> trace_footprints(Progress& progress);
  // Picks between `least` and `most` evenly spaced subjects, with no more than `budget`
  // instructions in total if `least` allows that. The call that the user chose is always included.
  std::vector<Subject*> thin(const std::vector<Subject*>& subjects, size_t least, size_t most,
                             uint64_t budget) const;
  void decode(const std::vector<Subject*>& subjects, const CoreParameters& core,
              Progress& progress);
  void weigh(const std::vector<Subject*>& studied);

  SampleRequest request_;
  std::vector<Subject> subjects_;
  std::list<SpaceReplay> recorded_;
  SpaceReplay* space_ = nullptr;
  std::vector<SampledCall> calls_;
  std::vector<const SampledCall*> studied_;
  StatusTally checked_;
  std::vector<std::string> notes_;
};

}  // namespace microflow
