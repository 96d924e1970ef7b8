#pragma once

#include <map>
#include <vector>

#include "binary/object.h"
#include "recording/recording.h"
#include "replay/memory_source.h"

namespace microflow {

// The objects of a recording, each unpacked once.
class RecordedObjects {
 public:
  explicit RecordedObjects(Recording& recording) : recording_(recording) {}

  ByteView contents(RowId object);
  // With its separate debug file, if the recording has that.
  const Object& parsed(RowId object);

 private:
  Recording& recording_;
  std::map<RowId, Bytes> contents_;
  std::map<RowId, Object> parsed_;
};

// One address space of a recording. A call brings its own data pages.
class RecordedMemory : public MemorySource {
 public:
  RecordedMemory(RecordedObjects& objects, std::vector<Mapping> mappings)
      : objects_(objects), mappings_(std::move(mappings)) {}

  const std::vector<Mapping>& mappings() const { return mappings_; }
  // For edited calls, which may go where only other calls went.
  void lend(const std::vector<Page>& pages);
  // Code that was not in the process. It starts at a page, and fills whole ones.
  void add_code(Address start, Bytes code);

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<Page> page_at(Address page) override;
  Verdict explain_missing(Address address) override;

 private:
  RecordedObjects& objects_;
  std::vector<Mapping> mappings_;
  std::map<Address, Page> lent_;
  std::map<Address, Bytes> added_code_;
};

}  // namespace microflow
