#include "replay/recorded_memory.h"

namespace microflow {

ByteView RecordedObjects::contents(RowId object) {
  if (!contents_.contains(object)) contents_[object] = recording_.object_contents(object);
  return contents_[object];
}

std::optional<CodeImage> RecordedMemory::code_at(Address address) {
  for (const Mapping& mapping : mappings_) {
    if (!mapping.object || !mapping.range.contains(address)) continue;
    const ByteView file = objects_.contents(*mapping.object);
    return CodeImage{mapping.range,
                     file.subspan(std::min<uint64_t>(file.size(), mapping.file_offset)),
                     mapping.path == kVdsoPath};
  }
  return std::nullopt;
}

Verdict RecordedMemory::explain_missing(Address address) {
  return {Status::kDiverged,
          fmt::format("touched {}, which it did not touch when it was recorded", address.hex())};
}

}  // namespace microflow
