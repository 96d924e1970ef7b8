#include "recording/shared_objects.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"

namespace microflow {
namespace {

std::string shared_object_name(uint64_t hash) { return fmt::format("{:016x}.zst", hash); }

std::filesystem::path shared_object_path(const std::string& recording_path, uint64_t hash) {
  // A link to a recording may be in another folder than its objects.
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(recording_path, error);
  if (error) real = recording_path;
  return real.parent_path() / kSharedObjectFolder / shared_object_name(hash);
}

}  // namespace

std::set<std::string> shared_objects_of(Database& database) {
  std::set<std::string> names;
  for (Rows row = database.query("SELECT hash FROM objects WHERE is_shared"); row.next();)
    names.insert(shared_object_name(row.bits()));
  return names;
}

uint64_t share_object(const std::string& recording_path, uint64_t hash,
                      const std::function<void(const ChunkVisitor&)>& write_chunks) {
  const std::filesystem::path path = shared_object_path(recording_path, hash);
  if (const UniqueFd known = open_if_regular(path); known && ::futimens(known.get(), nullptr) == 0)
    return file_size(known.get());
  make_private_folder(path.parent_path());
  OutputFile file(path);
  write_chunks([&](ByteView chunk) { file.write(as_text(chunk)); });
  const uint64_t size = file.sync();
  file.replace();
  return size;
}

void read_shared_object(const std::string& recording_path, uint64_t hash,
                        const std::string& object_path, const ChunkVisitor& visit) {
  const std::string path = shared_object_path(recording_path, hash);
  const UniqueFd file = open_if_regular(path);
  const uint64_t size = file ? file_size(file.get()) : 0;
  if (size == 0) {
    fail_with_hint(
        fmt::format("{} keeps its copy of {} in {}, which is missing or cannot be read",
                    recording_path, object_path, path),
        "Copy the whole folder of `watch`, or run `export --format microflow` in it, which makes "
        "one file whole.");
  }
  const MemoryMapping mapping(file.get(), size, PROT_READ);
  for (ByteView rest(mapping.as<uint8_t>(), size); !rest.empty();) {
    const size_t length = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
    if (ZSTD_isError(length) != 0) fail("{} is damaged: {}", path, ZSTD_getErrorName(length));
    visit(rest.first(length));
    rest = rest.subspan(length);
  }
}

void embed_shared_objects(const std::string& original_path, Database& copy) {
  for (Rows row = copy.query("SELECT id, hash, path FROM main.objects WHERE is_shared");
       row.next();) {
    const int64_t object = row.integer();
    const uint64_t hash = row.bits();
    uint64_t position = 0;
    read_shared_object(original_path, hash, row.text(), [&](ByteView chunk) {
      copy.run("INSERT INTO main.object_chunks (object, position, data) VALUES (?, ?, ?)", object,
               position++, chunk);
    });
  }
  copy.execute("UPDATE main.objects SET is_shared = 0 WHERE is_shared");
}

}  // namespace microflow
