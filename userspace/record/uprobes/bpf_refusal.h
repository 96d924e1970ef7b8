// Finds out why a BPF program did not load. The errno says little: the verifier answers EACCES or
// EINVAL to any program that it does not accept.
#pragma once

#include <string>
#include <string_view>

namespace microflow {

// The line of libbpf's warnings that says what went wrong: the verifier's verdict if there is one.
std::string cause_in_bpf_log(std::string_view warnings);

// Keeps the warnings that libbpf gives on this thread while it lives. MICROFLOW_DEBUG prints them.
class BpfLoadLog {
 public:
  BpfLoadLog();
  BpfLoadLog(const BpfLoadLog&) = delete;
  BpfLoadLog& operator=(const BpfLoadLog&) = delete;
  ~BpfLoadLog();

  // Throws an error with the likely cause and its fix, for a load that has failed with that errno.
  [[noreturn]] void fail_with(int error) const;

 private:
  std::string warnings_;
};

}  // namespace microflow
