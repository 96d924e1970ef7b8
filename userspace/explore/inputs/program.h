// The process that a function is explored in: a recorded one, or one that is started for it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "binary/elf/object.h"
#include "sandbox/process/memory_source.h"

namespace microflow {

// Address ranges for a synthetic stack and synthetic buffers. They are filled with zeroes.
inline constexpr AddressRange kMadeUpStack{Address(0x2fff'ff80'0000), Address(0x3000'0000'0000)};
inline constexpr Address kMadeUpBuffers(0x3000'1000'0000);
// Each buffer has a slot of this size. Its second half is unmapped, so that overruns fault.
inline constexpr uint64_t kBufferSlotSize = 128 << 10;
inline constexpr uint64_t kMostBuffers = 64;

struct CodeMapping {
  Mapping mapping;
  const Object* object = nullptr;
  uint64_t bias = 0;
};

class Program : public MemorySource {
 public:
  std::optional<Page> page_at(Address page) final;
  virtual std::vector<Page> pages_of(const Call& /*call*/) { return {}; }

  const CodeMapping* code_mapping_at(Address address) const;
  // Whether `address` is in one of the process's known mappings.
  bool holds(Address address) const;

  Function function;
  std::string executable;
  bool is_recorded = false;
  // The recorded calls, without their pages. Without a recording, one call with all-zero arguments.
  std::vector<Call> calls;
  std::vector<CodeMapping> code;
  std::vector<Mapping> data;

 protected:
  virtual std::optional<Page> fetch_page(Address page) = 0;

 private:
  std::map<Address, std::optional<Page>> pages_;
};

// `function` may be empty if the recording has only one.
std::unique_ptr<Program> open_recorded_program(const std::string& path, const std::string& function,
                                               std::optional<RowId> call, Progress& progress);
// Runs the object's initialisers, outside any sandbox, and holds the process before main.
std::unique_ptr<Program> load_program(const std::string& object, const std::string& function,
                                      Progress& progress);

}  // namespace microflow
