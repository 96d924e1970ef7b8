// Supplies a sandbox with code and data from a recording.
#pragma once

#include <map>
#include <vector>

#include "binary/elf/object.h"
#include "recording/recording.h"
#include "sandbox/process/memory_source.h"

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
  // Makes other calls' pages available. A call with edited arguments may touch pages that only they
  // did.
  void lend(const std::vector<Page>& pages);
  // Code that was not in the process. It starts at a page, and fills whole ones.
  void add_code(Address start, Bytes code);

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<LoadedFile> object_at(Address code) override;
  std::optional<Page> page_at(Address page) override;
  Verdict explain_missing(Address address) override;

 private:
  RecordedObjects& objects_;
  std::vector<Mapping> mappings_;
  std::map<Address, Page> lent_;
  std::map<Address, Bytes> added_code_;
};

}  // namespace microflow
