// The calls that an explanation rests on. The model is far slower than the CPU, so it times only
// some of them; the rest run before and between those, to leave the caches and the predictors as
// a stream of real calls does.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "mfir/decoded_call.h"
#include "recording/summary.h"
#include "replay/space_replay.h"

namespace microflow {

struct SampledCall {
  Subject* subject = nullptr;
  DecodedCall decoded;
  uint64_t instruction_count = 0;  // of the whole call, even if `decoded` is cut
  bool is_studied = false;         // the model times it
  double weight = 0;               // in the means; they add up to 1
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
  CallSample(const CallSample&) = delete;
  CallSample& operator=(const CallSample&) = delete;

  SpaceReplay& space() { return *space_; }
  // In the order that production made them.
  const std::vector<SampledCall>& calls() const { return calls_; }
  const std::vector<const SampledCall*>& studied() const { return studied_; }
  const StatusTally& checked() const { return checked_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  bool is_chosen(const Subject& subject) const { return subject.call.id == request_.call; }
  void choose_subjects(const FunctionSummary& function);
  void require_calls(const FunctionSummary& function);
  std::vector<Subject*> trace_footprints(Progress& progress);
  // An even spread of `least` to `most` of them, within `budget` instructions if that allows.
  std::vector<Subject*> thin(const std::vector<Subject*>& subjects, size_t least, size_t most,
                             uint64_t budget) const;
  void decode(const std::vector<Subject*>& subjects, const CoreParameters& core,
              Progress& progress);
  void weigh(const std::vector<Subject*>& studied);

  SampleRequest request_;
  std::vector<Subject> subjects_;
  std::optional<SpaceReplay> space_;
  std::vector<SampledCall> calls_;
  std::vector<const SampledCall*> studied_;
  StatusTally checked_;
  std::vector<std::string> notes_;
};

}  // namespace microflow
