// The process that a function is explored in: a recorded one, or one that is started for it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "binary/object.h"
#include "replay/memory_source.h"

namespace microflow {

// Memory that no process had, for a stack and for buffers. It reads as zeroes.
inline constexpr AddressRange kMadeUpStack{Address(0x2fff'ff80'0000), Address(0x3000'0000'0000)};
inline constexpr Address kMadeUpBuffers(0x3000'1000'0000);
// Each buffer has a slot, whose second half is missing.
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
  // Whether it is in memory that the process is known to have had.
  bool holds(Address address) const;

  Function function;
  std::string executable;
  bool is_recorded = false;
  // Production's, without their pages; or one whose arguments are all zero.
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
