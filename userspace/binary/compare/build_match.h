// Matches the functions and variables of another build of an object with those of the recorded
// build.
//
// The other build's code runs on memory that was captured from the recorded build, so its
// references to data must be redirected to the recorded addresses. Symbols are matched by name,
// then by source file, and then by the function that uses them. A variable that remains ambiguous,
// or whose size has changed, is refused.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "binary/compare/link_map.h"

namespace microflow {

// Where a reference from the other build's code or data should point during a replay.
struct Destination {
  enum class Kind : uint8_t {
    kOwn,       // to the other build's own copy
    kRecorded,  // to the counterpart in the recorded process
    kFresh,     // to a new variable, which the recorded build lacks
    kRefused,
  };

  Kind kind = Kind::kOwn;
  uint64_t address = 0;  // for kRecorded, an address in the recorded file
  const LinkSymbol* symbol = nullptr;
  std::string reason;  // for kRefused, a phrase such as "uses `x`, whose size ..."
};

class BuildMatch {
 public:
  BuildMatch(const LinkMap& recorded, const LinkMap& other);

  const LinkMap& recorded() const { return recorded_; }
  const LinkMap& other() const { return other_; }

  // Maps each matched function's address in the recorded build to its address in the other build.
  const std::map<uint64_t, uint64_t>& functions() const { return functions_; }
  // Decides where a reference to `target`, an address in the other build, should point. `from` is
  // the function that makes the reference, or null if the reference is stored in data.
  Destination destination(uint64_t target, bool takes_address, const MappedFunction* from) const;
  // Translates the offset of a thread-local variable from the other build to the recorded one. In
  // an executable, offsets are from the thread pointer; in a library, from the start of its TLS
  // block.
  std::optional<int64_t> thread_local_offset(int64_t offset) const;
  bool has_same_thread_locals() const;

 private:
  using Index = std::unordered_map<std::string, std::vector<const LinkSymbol*>>;

  // Returns the recorded symbols that could be `symbol`. Several mean that the match is ambiguous.
  std::vector<const LinkSymbol*> counterparts(const LinkSymbol& symbol,
                                              const MappedFunction* from) const;
  Destination of_variable(const LinkSymbol& symbol, uint64_t target,
                          const MappedFunction* from) const;
  Destination of_constant(const LinkSymbol& symbol, uint64_t target) const;
  Destination of_symbol(const LinkSymbol& symbol, uint64_t target,
                        const MappedFunction* from) const;
  Destination start_or_end(Destination start, Destination end, const MappedFunction& from) const;
  bool recorded_code_names(CodeRange range, const std::string& function) const;

  const LinkMap& recorded_;
  const LinkMap& other_;
  bool is_same_file_;
  Index recorded_index_;
  Index other_index_;
  std::map<uint64_t, uint64_t> functions_;
  std::map<uint64_t, uint64_t> recorded_function_of_;
  // Maps each address that recorded code refers to, to the functions that refer to it.
  std::multimap<uint64_t, const MappedFunction*> recorded_users_;
};

// Returns whether two addresses, one in each build, refer to equivalent constants.
bool are_same_constant(const LinkMap& first, uint64_t in_first, const LinkMap& second,
                       uint64_t in_second);

}  // namespace microflow
