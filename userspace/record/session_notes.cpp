#include "record/session_notes.h"

#include "base/text.h"

namespace microflow {

void SessionNotes::store(size_t function, Topic topic, const std::string& text) {
  notes_[function][topic] = text;
  std::vector<std::string> notes = plans_[function].function.notes;
  for (const auto& [each_topic, note] : notes_[function]) notes.push_back(note);
  sink_.post([id = plans_[function].function.id, notes](RecordingWriter& writer) {
    writer.set_notes(id, notes);
  });
  sink_.commit_soon();
}

void SessionNotes::store_for_all(Topic topic, const std::string& text) {
  for (size_t function = 0; function < plans_.size(); ++function) store(function, topic, text);
}

void SessionNotes::tell_of_tracer(pid_t tracer, pid_t process) {
  const auto name = try_read_text(fmt::format("/proc/{}/comm", tracer));
  progress_.warn(fmt::format(
      "{} (PID {}) is tracing process {}, so the probes are out until it detaches: a debugger's "
      "breakpoints and ours would corrupt each other",
      trim(name.value_or("a process")), tracer, process));
  store_for_all(Topic::kTracer,
                "No calls were recorded while a debugger or another tracer was attached.");
}

void SessionNotes::tell_of_unseen_returns(size_t function) {
  store(function, Topic::kUnseenReturns,
        "Some calls end by a jump, and return to a place that could not be patched. They "
        "are unpaired, and missing from the latencies; --probes kernel can time them.");
}

void SessionNotes::tell_of_missing_profile(const Error& error) {
  store_for_all(
      Topic::kNoProfile,
      fmt::format("Its profile, which tells machine states apart, could not be taken: {}.",
                  error.cause()));
}

void SessionNotes::tell_of_foreign_probes(const std::string& note) {
  if (!notes_[0].contains(Topic::kForeignProbes)) progress_.warn(note);
  store_for_all(Topic::kForeignProbes, note);
}

void SessionNotes::tell_why_nothing_was_held(const std::vector<size_t>& functions,
                                             const std::string& obstacle) {
  const std::string why = obstacle.empty() ? "the recording or the process ended before a call had "
                                             "been chosen, held and seen to return"
                                           : obstacle;
  for (const size_t function : functions)
    store(function, Topic::kNothingHeld,
          fmt::format("No call was held: {}. Try --capture live.", why));
  if (functions.empty() && !obstacle.empty())
    progress_.warn("a thread could not be held: " + obstacle);
}

void SessionNotes::tell_of_given_up_function(size_t function) {
  const std::string target = options_.target.pid ? fmt::format("-p {} ", *options_.target.pid)
                             : options_.target.command.empty() ? "-a "
                                                               : "";
  store(function, Topic::kGivenUp,
        fmt::format(
            "Capturing stopped early, since its calls have to be held. Try --capture hold, or:\n"
            "perf microflow record {}-e '{}' --capture auto{}",
            target, plans_[function].function.symbol, target.empty() ? " -- COMMAND" : ""));
}

}  // namespace microflow
