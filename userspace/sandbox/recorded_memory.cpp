#include "sandbox/recorded_memory.h"

#include "base/memory_file.h"

namespace microflow {

ByteView RecordedObjects::contents(RowId object) {
  if (!contents_.contains(object)) contents_[object] = recording_.object_contents(object);
  return contents_[object];
}

const Object& RecordedObjects::parsed(RowId object) {
  if (const auto known = parsed_.find(object); known != parsed_.end()) return known->second;
  const auto open = [&](RowId id, ElfFile::Contents kind) {
    return std::make_shared<ElfFile>(
        memory_file("a recorded object", as_text(recording_.object_contents(id))),
        recording_.object_path(id), kind);
  };
  const auto file = open(object, ElfFile::Contents::kProgram);
  // Each links to the next: the object, its debug file if it needs one, and what dwz took out.
  DebugFiles debug;
  auto next = recording_.debug_object(object);
  if (next && !file->has_dwarf()) {
    debug.separate = open(*next, ElfFile::Contents::kDebugOnly);
    next = recording_.debug_object(*next);
  }
  if (next) debug.shared = open(*next, ElfFile::Contents::kDebugOnly);
  return parsed_.try_emplace(object, file, std::move(debug)).first->second;
}

void RecordedMemory::lend(const std::vector<Page>& pages) {
  for (const Page& page : pages)
    lent_.try_emplace(page.address, page).first->second.complete_from(page);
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

std::optional<LoadedFile> RecordedMemory::object_at(Address code) {
  for (const Mapping& mapping : mappings_) {
    if (!mapping.object || !mapping.range.contains(code) || mapping.path == kVdsoPath) continue;
    const Object& object = objects_.parsed(*mapping.object);
    if (const auto bias = object.file().load_bias(mapping.range, mapping.file_offset))
      return LoadedFile{&object.file(), &object, *bias};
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
