#pragma once

#include <string>

#include "base/file.h"

namespace microflow {

// A file that is prepared under a temporary name, so that a failure leaves an earlier one as it
// was. It has mode 0600, and under sudo it belongs to the invoking user.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::string& path() const { return path_; }
  const std::string& current_path() const { return published_ ? path_ : temporary_path_; }

  // Moves an earlier file to PATH.old, and this one into its place.
  void publish();

  void write(std::string_view text);
  // For contents that are no secret: gives it the mode that the umask allows.
  void share();

  // Forces the contents to disk, and returns their size.
  uint64_t sync() const;

 private:
  std::string path_;
  std::string temporary_path_;
  UniqueFd fd_;
  bool published_ = false;
};

bool is_same_file(const std::string& a, const std::string& b);
// Fails if publishing `output` would move or replace `input`.
void refuse_to_replace(const std::string& input, const std::string& output);

}  // namespace microflow
