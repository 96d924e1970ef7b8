// The stubs in one process, and the jumps that lead to them.
#pragma once

#include <mutex>

#include "os/launch.h"
#include "record/patch/code_editor.h"
#include "record/patch/injector.h"
#include "record/patch/jump_planner.h"
#include "record/patch/stub_memory.h"
#include "target/object_cache.h"

namespace microflow {

// Stubs call BPF by running an instruction that has a uprobe, and that only leads to a return. It
// is in the program's _init() or _fini(), which run only once.
struct Doorbell {
  Instruction instruction;
  uint64_t frame_bytes = 0;  // taken off the stack between it and the return
};
Doorbell find_doorbell(const Object& program);

// The session's thread makes it and adds to it. Any thread may arm it and use its memory.
class PatchedProcess {
 public:
  // Maps and writes stubs, but does not arm their jumps. If some plans are marked as patched, the
  // stubs are for those. Otherwise they are for as many as can be, which are then marked.
  // `command` is null unless the process is one that we have started and not yet released.
  PatchedProcess(std::shared_ptr<const Process> process, std::vector<FunctionPlan>& plans,
                 ObjectCache& objects, double ns_per_tick, LaunchedCommand* command);
  PatchedProcess(const PatchedProcess&) = delete;
  PatchedProcess& operator=(const PatchedProcess&) = delete;
  // Restores the code. The stubs stay mapped, because a thread may still be in one.
  ~PatchedProcess();

  const Process& process() const { return *process_; }
  const std::shared_ptr<const Object>& program() const { return program_; }
  const StubMemory& memory() const { return *memory_; }
  // As it was at first.
  uint64_t thread_count() const { return thread_count_; }
  // False once it has ended or called execve().
  bool is_current() const { return image_.is_current(); }

  void set_armed(bool is_armed);
  // The stubs go idle unless this is called at least once a second.
  void keep_alive();
  // Returns false if no jump fits there.
  bool add_return_site(const CodeLocation& site, uint16_t function);

 private:
  // Fails if one of them does. Returns the last one's result.
  uint64_t make_calls(std::vector<RemoteCall> calls);
  void place_injector(const std::vector<LoadedObject>& loaded);
  void map_memory(size_t function_count);
  // Returns the landing pages that are new.
  std::vector<Address> map_pages(const std::vector<PlannedJump>& jumps);
  void write_stubs(const std::vector<PlannedJump>& jumps, const std::vector<Address>& new_pages);
  void write(Address address, ByteView bytes) const;
  // These two need the mutex.
  void set_gates(Address memory) const;
  void open_gates_and_arm();

  std::shared_ptr<const Process> process_;
  ProgramImage image_;
  CodeEditor editor_;
  LaunchedCommand* command_;
  std::shared_ptr<const Object> program_;
  std::set<Address> landing_pages_;
  std::optional<JumpPlanner> planner_;
  Address injector_;
  Address memory_address_;
  std::optional<StubMemory> memory_;
  double ns_per_tick_;
  size_t listed_pages_ = 0;
  uint64_t thread_count_;

  std::mutex mutex_;
  std::map<Address, Address> next_stubs_;  // for each area that is mapped, by its gate
  std::vector<stub::Ledger::Jump> jumps_;
  bool is_armed_ = false;
};

}  // namespace microflow
