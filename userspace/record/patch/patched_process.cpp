#include "record/patch/patched_process.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/shared.h"
#include "base/text.h"
#include "record/patch/stub_code.h"

namespace microflow {
namespace {

constexpr uint64_t kNoFile = -1;
constexpr uint64_t kStubAlignment = 16;

RemoteCall map_at(AddressRange range, uint64_t protection) {
  return {SYS_mmap,
          {range.start.value(), range.size(), protection,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, kNoFile}};
}

Address aligned(Address address) {
  return Address((address.value() + kStubAlignment - 1) / kStubAlignment * kStubAlignment);
}

}  // namespace

Doorbell find_doorbell(const Object& program) {
  const auto code_of = [&](const char* name) {
    const Section* section = program.file().find_section(name);
    if (section == nullptr) return std::vector<Instruction>();
    return program.decode_range({section->address, section->address + section->bytes.size()})
        .value_or(std::vector<Instruction>());
  };
  // glibc's _init() ends with `je 1f; call rax; 1: add rsp, 8; ret`. The kernel emulates the jump,
  // but single-steps a `ret`, which takes ten times as long in a virtual machine.
  constexpr uint8_t kIfZero = 4;
  if (const auto init = code_of(".init"); init.size() >= 4) {
    const auto end = std::span(init).last<4>();
    if (end[0].condition == kIfZero && end[0].target == end[2].address &&
        end[2].stack_growth == -int64_t{kWord} && end[2].writes == mask_of(kRsp) &&
        end[3].flow == Flow::kReturn)
      return {end[0], kWord};
  }
  const auto fini = code_of(".fini");
  if (fini.empty() || fini.back().flow != Flow::kReturn)
    fail("{} has no _fini(), through which stubs call BPF", program.file().path());
  return {fini.back()};
}

PatchedProcess::PatchedProcess(std::shared_ptr<const Process> process,
                               std::vector<FunctionPlan>& plans, ObjectCache& objects,
                               double ns_per_tick, LaunchedCommand* command)
    : process_(std::move(process)),
      image_(*process_),
      editor_(*process_),
      command_(command),
      landing_pages_(landing_pages_in(*process_)),
      ns_per_tick_(ns_per_tick),
      thread_count_(
          std::max<uint64_t>(parse_unsigned(process_->status_field("Threads")).value_or(1), 1)) {
  check_can_inject(*process_);
  remove_jumps(*process_, editor_);
  const std::vector<LoadedObject> loaded = objects.loaded_in(*process_, process_->memory_map());
  program_ = loaded.front().object;
  const Doorbell doorbell = find_doorbell(*program_);
  planner_ = plan_jumps(JumpPlanner(process_, landing_pages_), plans);
  if (std::ranges::none_of(plans, &FunctionPlan::is_patched)) return;
  place_injector(loaded);
  // The kernel chooses the place for the shared memory, which must not be one that is planned for.
  const std::vector<PlannedJump> jumps = planner_->take_jumps();
  const std::vector<Address> new_pages = map_pages(jumps);
  map_memory(plans.size());
  memory_->settings().doorbell_frame = doorbell.frame_bytes;
  memory_->settings().doorbell = doorbell.instruction.address + loaded.front().bias;
  for (size_t index = 0; index < plans.size(); ++index)
    memory_->function(index).leaves_unseen = plans[index].leaves_unseen ? 1 : 0;
  write_stubs(jumps, new_pages);
  command_ = nullptr;
}

PatchedProcess::~PatchedProcess() {
  if (!memory_) return;
  set_armed(false);
  sleep_ns(kMillisecond);
  for (const stub::Ledger::Jump& jump : jumps_) editor_.restore_padding(jump);
  // All but the ledger is freed. A stub that then reads zeroes does nothing.
  ::madvise(&memory_->settings(), file_size(memory_->fd()) - offsetof(stub::Shared, settings),
            MADV_REMOVE);
}

void PatchedProcess::write(Address address, ByteView bytes) const {
  if (!editor_.write(address, bytes))
    fail_errno("cannot write to process {} at {}", process_->pid(), address.hex());
}

// Code ends in the middle of a page, whose rest is executable and unused.
void PatchedProcess::place_injector(const std::vector<LoadedObject>& loaded) {
  const Bytes code = injector_code();
  for (const LoadedObject& each : loaded) {
    for (const Segment& segment : each.object->file().segments()) {
      const Address end(each.bias + segment.address + segment.file_size);
      const Address start = (end - 1).page() + kPageSize - code.size();
      const auto holds_it = [&](AddressRange mapping) { return mapping.contains(start); };
      if (!segment.executable || start < end || std::ranges::none_of(each.code_mappings, holds_it))
        continue;
      return write(injector_ = start, code);
    }
  }
  fail("none of its code leaves {} bytes free on its last page", code.size());
}

uint64_t PatchedProcess::make_calls(std::vector<RemoteCall> calls) {
  if (command_ == nullptr) make_remote_calls(*process_, injector_, calls);
  for (RemoteCall& call : calls) {
    if (command_ != nullptr)
      call.result = command_->system_call(injector_.value(), call.number, call.arguments);
    if (call.result.value() >= 0) continue;
    errno = static_cast<int>(-*call.result);
    fail_errno("process {} could not map memory for stubs", process_->pid());
  }
  return calls.empty() ? 0 : calls.back().result.value();
}

void PatchedProcess::map_memory(size_t function_count) {
  const uint64_t size = StubMemory::size_for(function_count);
  memory_address_ = Address(make_calls(
      {{SYS_mmap,
        {0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, kNoFile}}}));
  const std::string name =
      fmt::format("map_files/{:x}-{:x}", memory_address_.value(), (memory_address_ + size).value());
  UniqueFd file(::open(process_->proc_path(name).c_str(), O_RDWR | O_CLOEXEC));
  if (!file) fail_errno("cannot open the stubs' memory, which takes CAP_SYS_ADMIN");
  if (file_size(file.get()) != size) fail("the stubs' memory has been replaced");
  memory_.emplace(std::move(file), function_count, ns_per_tick_);
}

std::vector<Address> PatchedProcess::map_pages(const std::vector<PlannedJump>& jumps) {
  std::vector<RemoteCall> calls;
  std::vector<StubArea> areas = planner_->areas();
  std::erase_if(areas, [&](const StubArea& area) { return next_stubs_.contains(area.gate()); });
  for (const StubArea& area : areas) {
    calls.push_back(map_at(page_range(area.gate()), PROT_READ | PROT_WRITE));
    calls.push_back(map_at(area.code(), PROT_READ | PROT_EXEC));
  }
  std::set<Address> pages;
  for (const PlannedJump& jump : jumps) {
    for (const Address landing : jump.landings)
      pages.insert({landing.page(), (landing + stub::kJumpSize - 1).page()});
  }
  std::erase_if(pages, [&](Address page) { return landing_pages_.contains(page); });
  for (const Address page : pages) calls.push_back(map_at(page_range(page), PROT_READ | PROT_EXEC));
  make_calls(std::exchange(calls, {}));
  // A forked child finds the gates closed.
  for (const StubArea& area : areas)
    calls.push_back({SYS_madvise, {area.gate().value(), kPageSize, MADV_WIPEONFORK}});
  make_calls(calls);
  for (const StubArea& area : areas) {
    write(area.code().start, common_stub_code());
    const std::scoped_lock lock(mutex_);
    next_stubs_[area.gate()] = aligned(area.code().start + common_stub_code().size());
  }
  landing_pages_.insert(pages.begin(), pages.end());
  return {pages.begin(), pages.end()};
}

// Everything goes into the ledger before it is done to the program's own code.
void PatchedProcess::write_stubs(const std::vector<PlannedJump>& jumps,
                                 const std::vector<Address>& new_pages) {
  stub::Ledger& ledger = memory_->ledger();
  if (jumps_.size() + jumps.size() > ledger.jumps.size() ||
      listed_pages_ + new_pages.size() > ledger.landing_pages.size())
    fail("these functions need more than the limit of {} jumps", ledger.jumps.size());
  for (const Address page : new_pages) ledger.landing_pages.at(listed_pages_++) = page.value();
  ledger.page_count = listed_pages_;
  const std::vector<StubArea> areas = planner_->areas();
  for (const PlannedJump& jump : jumps) {
    const std::scoped_lock lock(mutex_);
    Address& next = next_stubs_.at(jump.gate);
    const StubCode code =
        generate_stub(jump, *std::ranges::find(areas, jump.gate, &StubArea::gate), next);
    write(std::exchange(next, aligned(next + code.bytes.size())), code.bytes);
    for (const Address landing : jump.landings) write(landing, jump_bytes(landing, code.entry));
    const stub::Ledger::Jump listed{
        jump.address.value(), load<stub::JumpBytes>(jump.original).value(),
        jump_bytes(jump.address, jump.landings.empty() ? code.entry : jump.landings.front())};
    ledger.jumps.at(jumps_.size()) = listed;
    jumps_.push_back(listed);
    ledger.jump_count = jumps_.size();
    if (!editor_.fill_padding(listed))
      fail("its code at {} is not as in the file", jump.address.hex());
  }
}

bool PatchedProcess::add_return_site(const CodeLocation& site, uint16_t function) {
  JumpPlanner before = *planner_;
  try {
    if (!planner_->add_return_site(*site.object, site.address, function)) return false;
    const std::vector<PlannedJump> jumps = planner_->take_jumps();
    write_stubs(jumps, map_pages(jumps));
  } catch (const Error&) {
    planner_ = std::move(before);
    return false;
  }
  sleep_ns(kMillisecond);
  const std::scoped_lock lock(mutex_);
  if (is_armed_) open_gates_and_arm();
  return true;
}

void PatchedProcess::set_gates(Address memory) const {
  // If this fails, the process is gone.
  for (const auto& [gate, next] : next_stubs_) std::ignore = editor_.write(gate, bytes_of(memory));
}

void PatchedProcess::open_gates_and_arm() {
  set_gates(memory_address_);
  for (const stub::Ledger::Jump& jump : jumps_) editor_.arm(jump);
}

void PatchedProcess::set_armed(bool is_armed) {
  keep_alive();
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_armed_, is_armed) == is_armed) return;
  if (is_armed) return open_gates_and_arm();
  set_gates(Address());
  for (const stub::Ledger::Jump& jump : jumps_) editor_.disarm(jump);
}

void PatchedProcess::keep_alive() {
  stub::Settings& settings = memory_->settings();
  shared(settings.deadline_ticks) =
      __builtin_ia32_rdtsc() + static_cast<uint64_t>(kSecond / ns_per_tick_);
  if (shared(settings.has_expired).exchange(0) == 0) return;
  const std::scoped_lock lock(mutex_);
  if (is_armed_) set_gates(memory_address_);
}

}  // namespace microflow
