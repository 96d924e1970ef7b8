// Writing an output file atomically.
#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "base/temporary_name.h"

namespace microflow {

// An output file that has no name until it is published. A failure therefore leaves any earlier
// file untouched, and no partial file remains however the process dies. On a file system without
// O_TMPFILE the file has a temporary name instead, which SIGKILL or a crash can leave behind.
//
// The file has mode 0600, and under sudo it belongs to the invoking user.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }
  bool is_published() const { return published_; }

  // Moves an earlier file to PATH.old, and this one into its place.
  void publish();
  // Like publish(), but an earlier file is lost, and PATH.old is left alone.
  void replace();

  void write(std::string_view text);
  // Widens the file's mode to what the umask allows. Use it only if the contents hold no secrets.
  void share();

  // Forces the contents to disk, and returns their size.
  uint64_t sync() const;

 private:
  void give_temporary_name();

  std::string path_;
  std::optional<TemporaryName> temporary_name_;
  UniqueFd fd_;
  bool published_ = false;
};

// Creates a folder that only its owner may enter, and any above it. One that exists is left as it
// is. Under sudo it belongs to the invoking user.
void make_private_folder(const std::string& path);

bool is_same_file(const std::string& a, const std::string& b);
// Fails if publishing `output` would move or replace `input`.
void refuse_to_replace(const std::string& input, const std::string& output);

}  // namespace microflow
