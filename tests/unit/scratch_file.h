#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.h"

namespace microflow {

// A path in a temporary directory, which is removed afterwards.
class ScratchFile {
 public:
  ScratchFile() : directory_(std::filesystem::temp_directory_path() / "microflow-XXXXXX") {
    if (::mkdtemp(directory_.data()) == nullptr) fail_errno("cannot make a directory");
  }
  ~ScratchFile() { std::filesystem::remove_all(directory_); }
  std::string path() const { return directory_ + "/test.data"; }

 private:
  std::string directory_;
};

}  // namespace microflow
