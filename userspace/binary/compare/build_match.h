// Which things in another build of an object are which in the recorded one.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "binary/link_map.h"

namespace microflow {

// What an address in the other build's code or data should lead to.
struct Destination {
  enum class Kind : uint8_t {
    kOwn,       // itself
    kRecorded,  // the recorded process's
    kFresh,     // a variable that the recorded build lacks
    kRefused,
  };

  Kind kind = Kind::kOwn;
  uint64_t address = 0;  // for kRecorded, in the recorded file
  const LinkSymbol* symbol = nullptr;
  std::string reason;  // for kRefused: what a call does that gets there
};

class BuildMatch {
 public:
  BuildMatch(const LinkMap& recorded, const LinkMap& other);

  const LinkMap& recorded() const { return recorded_; }
  const LinkMap& other() const { return other_; }

  // By their address in the recorded build.
  const std::map<uint64_t, uint64_t>& functions() const { return functions_; }
  // `from` is null for an address in data.
  Destination destination(uint64_t target, bool takes_address, const MappedFunction* from) const;
  // An offset from the thread pointer in an executable, or within the block in a library.
  std::optional<int64_t> thread_local_offset(int64_t offset) const;
  bool has_same_thread_locals() const;
  // Whether two addresses, one in each build, are of constants that are alike.
  bool is_same_constant(uint64_t in_recorded, uint64_t in_other) const;

 private:
  using Index = std::unordered_map<std::string, std::vector<const LinkSymbol*>>;

  // More than one if it is ambiguous.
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
  std::multimap<uint64_t, const MappedFunction*> recorded_users_;  // of each address of data
};

}  // namespace microflow
