// ELF files that the recordings of one folder share, so that each of them need not hold a copy.
//
// They are in the sub-folder `objects`, named by their hashes. Each is the object's chunks, one
// after another, which makes it an ordinary zstd file.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "base/bytes.h"
#include "recording/database.h"

namespace microflow {

inline constexpr const char* kSharedObjectFolder = "objects";

using ChunkVisitor = std::function<void(ByteView)>;

// The names of those that a recording needs, without the folder.
std::set<std::string> shared_objects_of(Database& database);

// Stores an object beside the recording, and returns its size there. If it is there already, this
// only marks it as just used. Otherwise `write_chunks` must give it the compressed chunks.
uint64_t share_object(const std::string& recording_path, uint64_t hash,
                      const std::function<void(const ChunkVisitor&)>& write_chunks);

// Visits the compressed chunks of a shared object. `object_path` is for the message if it is gone.
void read_shared_object(const std::string& recording_path, uint64_t hash,
                        const std::string& object_path, const ChunkVisitor& visit);

// Makes a copy of a recording whole, by moving into it the objects that the original shares.
void embed_shared_objects(const std::string& original_path, Database& copy);

}  // namespace microflow
