// Temporary file names that are cleaned up even when a signal kills the process.
#pragma once

#include <atomic>
#include <string>

namespace microflow {

// The name of an unfinished file. The file is removed when this object is destroyed, and also when
// a signal such as SIGINT ends the process. Any thread may create one.
class TemporaryName {
 public:
  // Chooses an unused name beside `path`. The caller then creates the file.
  explicit TemporaryName(const std::string& path);
  TemporaryName(const TemporaryName&) = delete;
  TemporaryName& operator=(const TemporaryName&) = delete;
  ~TemporaryName();

  const char* c_str() const { return name_.c_str(); }

 private:
  std::string name_;
  std::atomic<const char*>* slot_ = nullptr;
};

}  // namespace microflow
