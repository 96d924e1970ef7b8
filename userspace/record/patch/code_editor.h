// Puts jumps into a running process's code, and takes them out.
#pragma once

#include <set>

#include "os/process.h"
#include "stub/layout.h"

namespace microflow {

// Only one recorder at a time can have one for a process. Once the process has ended or called
// execve(), it changes nothing. Any thread may use it.
class CodeEditor {
 public:
  // Fails if another recorder has one, or we may not write the process's memory.
  explicit CodeEditor(const Process& process);

  // For memory that no thread runs yet.
  [[nodiscard]] bool write(Address address, ByteView bytes) const;

  // A jump goes in by the first two of these, and comes out by the other two. Each does nothing
  // unless the code is as it expects: a library may have been unloaded, or another tool may have a
  // breakpoint there.
  [[nodiscard]] bool fill_padding(const stub::Ledger::Jump& jump) const;
  void arm(const stub::Ledger::Jump& jump) const;
  bool disarm(const stub::Ledger::Jump& jump) const;
  void restore_padding(const stub::Ledger::Jump& jump) const;

 private:
  bool replace(uint64_t address, const stub::JumpBytes& expected,
               const stub::JumpBytes& wanted) const;

  UniqueFd memory_;
};

// These read the ledgers that recorders have left in a process, or in an ancestor before it forked.
std::set<Address> landing_pages_in(const Process& process);
// Takes out all jumps that the process's ledgers list, and returns how many were in.
size_t remove_jumps(const Process& process, const CodeEditor& editor);
// The same, unless a running recorder is patching the process or we may not.
size_t try_remove_jumps(const Process& process);

}  // namespace microflow
