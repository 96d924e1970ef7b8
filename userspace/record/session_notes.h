// The notes that a recording gains while it is made, about what its figures leave out.
#pragma once

#include <map>
#include <set>

#include "base/progress.h"
#include "record/capture/capture.h"
#include "record/capture/sink.h"
#include "record/plan/options.h"

namespace microflow {

// Only the session's thread may use it.
class SessionNotes {
 public:
  SessionNotes(const RecordOptions& options, const std::vector<FunctionPlan>& plans, Sink& sink,
               Progress& progress)
      : options_(options), plans_(plans), sink_(sink), progress_(progress) {}

  void tell_of_tracer(pid_t tracer, pid_t process);
  void tell_of_unseen_returns(size_t function);
  void tell_of_missing_profile(const Error& error);
  void tell_of_foreign_probes(const std::string& note);
  // `functions` were called, and none of their calls was held. `obstacle` may be empty.
  void tell_why_nothing_was_held(const std::vector<size_t>& functions, const std::string& obstacle);
  void tell_of_given_up_function(size_t function);

 private:
  enum class Topic : uint8_t {
    kTracer,
    kForeignProbes,
    kNothingHeld,
    kGivenUp,
    kUnseenReturns,
    kNoProfile
  };

  // Both replace any earlier note on that topic.
  void store(size_t function, Topic topic, const std::string& text);
  void store_for_all(Topic topic, const std::string& text);

  const RecordOptions& options_;
  const std::vector<FunctionPlan>& plans_;
  Sink& sink_;
  Progress& progress_;
  std::map<size_t, std::map<Topic, std::string>> notes_;  // by function
};

}  // namespace microflow
