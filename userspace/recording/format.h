// What marks a file as a recording, and how bulk data in it is packed.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/bytes.h"
#include "recording/database.h"

namespace microflow {

inline constexpr uint32_t kApplicationId = 0x4d464c57;  // "MFLW"
inline constexpr uint32_t kFormatVersion = 3;

inline constexpr uint64_t kObjectChunkSize = 1 << 20;
inline constexpr uint64_t kMaxObjectSize = uint64_t{4} << 30;
// A debug file that is larger than this is left out.
inline constexpr uint64_t kMaxDebugFileSize = 256 << 20;
// The limit on distinct pages, before compression. A replay holds them all in memory.
inline constexpr uint64_t kMaxCapturedBytes = uint64_t{1} << 30;

// Compressed pages are a kilobyte or two, which would leave smaller database pages half empty.
inline constexpr int kDatabasePageSize = 16384;
// Each table takes a page even if it is empty, which matters if there are many small files.
inline constexpr int kSmallDatabasePageSize = 1024;

// Makes an empty database an empty recording.
void create_schema(Database& database, int page_size = kDatabasePageSize);

// Fails, naming the cause, unless `path` is a whole recording that this version can read. One of an
// earlier format version is copied into memory and migrated there, so the file stays as it is.
Database open_recording(const std::string& path);

Bytes compress(ByteView bytes);
// False unless `packed` holds exactly as many bytes as `into`.
bool decompress(ByteView packed, std::span<uint8_t> into);

uint64_t hash_of(ByteView bytes, uint64_t seed = 0);

}  // namespace microflow
