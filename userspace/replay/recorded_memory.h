#pragma once

#include <map>
#include <vector>

#include "recording/recording.h"
#include "replay/memory_source.h"

namespace microflow {

// The objects of a recording, each unpacked once.
class RecordedObjects {
 public:
  explicit RecordedObjects(Recording& recording) : recording_(recording) {}

  ByteView contents(RowId object);

 private:
  Recording& recording_;
  std::map<RowId, Bytes> contents_;
};

// One address space of a recording. A call brings its own data pages, so this has only code.
class RecordedMemory : public MemorySource {
 public:
  RecordedMemory(RecordedObjects& objects, std::vector<Mapping> mappings)
      : objects_(objects), mappings_(std::move(mappings)) {}

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<Page> page_at(Address /*page*/) override { return std::nullopt; }
  Verdict explain_missing(Address address) override;

 private:
  RecordedObjects& objects_;
  std::vector<Mapping> mappings_;
};

}  // namespace microflow
