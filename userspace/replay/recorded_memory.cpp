#include "replay/recorded_memory.h"

namespace microflow {

ByteView RecordedObjects::contents(RowId object) {
  if (!contents_.contains(object)) contents_[object] = recording_.object_contents(object);
  return contents_[object];
}

const Object& RecordedObjects::parsed(RowId object) {
  if (const auto known = parsed_.find(object); known != parsed_.end()) return known->second;
  const auto open = [&](RowId id, ElfFile::Contents kind) {
    return std::make_shared<ElfFile>(recording_.object_contents(id), recording_.object_path(id),
                                     kind);
  };
  DebugFiles debug;
  if (const auto id = recording_.debug_object(object))
    debug.separate = open(*id, ElfFile::Contents::kDebugOnly);
  return parsed_.try_emplace(object, open(object, ElfFile::Contents::kProgram), std::move(debug))
      .first->second;
}

void RecordedMemory::lend(const std::vector<Page>& pages) {
  for (const Page& page : pages) lent_.try_emplace(page.address, page);
}

void RecordedMemory::add_code(Address start, Bytes code) { added_code_[start] = std::move(code); }

std::optional<Page> RecordedMemory::page_at(Address page) {
  const auto found = lent_.find(page);
  return found == lent_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<CodeImage> RecordedMemory::code_at(Address address) {
  for (const auto& [start, code] : added_code_) {
    if (address - start < code.size()) return CodeImage{{start, start + code.size()}, code};
  }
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
  if (!lent_.empty())
    return {Status::kNotCaptured,
            fmt::format("touched {}, which no recorded call did", address.hex())};
  return {Status::kDiverged,
          fmt::format("touched {}, which it did not touch when it was recorded", address.hex())};
}

}  // namespace microflow
