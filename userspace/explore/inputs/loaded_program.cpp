#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "explore/inputs/program.h"
#include "model/argument_places.h"
#include "os/launch.h"
#include "target/ifunc.h"
#include "target/live_memory.h"
#include "target/object_cache.h"

namespace microflow {
namespace {

bool is_library(const ElfFile& file) {
  return base_name(file.path()).find(".so") != std::string_view::npos ||
         (file.find_section(".interp") == nullptr && !library_needs_of(file).names.empty());
}

FoundFunction find_one(const std::shared_ptr<const Object>& object, const std::string& name,
                       Progress& progress) {
  FunctionFinder finder({object}, {});
  std::vector<FoundFunction> found = finder.find(name);
  if (found.size() > 1 && is_glob(name))
    fail("'{}' matches {} functions, and explore takes one; `list` shows them", name, found.size());
  // Prefer the original function to the compiler's clones, which have longer symbols.
  FoundFunction& chosen = *std::ranges::min_element(
      found, {}, [](const FoundFunction& each) { return each.symbol.name.size(); });
  if (found.size() > 1)
    progress.warn(
        fmt::format("{} has {} copies; exploring {}", name, found.size(), chosen.symbol.name));
  if (!chosen.symbol.is_ifunc) finder.describe(chosen);
  return chosen;
}

class LoadedProgram : public Program {
 public:
  LoadedProgram(const std::string& path, const std::string& name, Progress& progress) {
    const auto object = cache_.with_downloads(cache_.named(nullptr, path));
    FoundFunction found = find_one(object, name, progress);
    executable = object->file().path();
    try {
      launch(object->file());
    } catch (const Error& error) {
      if (!is_library(object->file())) throw;
      fail("cannot load {} into an empty program: {}", executable, error.what());
    }
    list_mappings();
    if (!is_library(object->file())) run_to_main(*object, progress);
    start_heap();
    list_mappings();
    if (found.symbol.is_ifunc) resolve_ifunc(found, process_);
    function = {.name = found.name,
                .symbol = found.symbol.name,
                .address = found.symbol.address,
                .signature = found.signature};
    if (found.signature) function.return_mask = return_mask_of(*found.signature);

    Call& call = calls.emplace_back();
    call.entry = Address(function.address + bias_of(*found.object));
    call.thread = {command_->pid(), process_->name(), command_->registers().fs_base};
    // Leave room for stack arguments, and align the stack as it is just after a call.
    call.registers.general[kRsp] =
        (kMadeUpStack.end - 16 * kPageSize + kPageSize / 2 - kWord).value();
    call.vector_registers.emplace();
  }

  std::optional<CodeImage> code_at(Address address) override {
    return code_mapping_at(address) != nullptr ? memory_->code_at(address) : std::nullopt;
  }
  Verdict explain_missing(Address address) override {
    return {Status::kFault, fmt::format("touched {}, where nothing is mapped", address.hex())};
  }

 private:
  std::optional<Page> fetch_page(Address page) override { return memory_->page_at(page); }

  // Starts the program. A library is preloaded into `true`, which does nothing itself.
  void launch(const ElfFile& file) {
    const bool is_preloaded = is_library(file);
    // The dynamic linker splits LD_PRELOAD at spaces and colons, so such a path goes through /proc.
    const std::string preloaded = file.path().find_first_of(" :") == std::string::npos
                                      ? file.path()
                                      : fmt::format("/proc/{}/fd/{}", ::getpid(), file.fd());
    command_.emplace(std::vector{is_preloaded ? "true" : file.path()}, [&] {
      ::setenv("LD_BIND_NOW", "1", 1);
      if (is_preloaded) ::setenv("LD_PRELOAD", preloaded.c_str(), 1);
      ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
      ::dup2(STDERR_FILENO, STDOUT_FILENO);
    });
    process_ = std::make_shared<const Process>(command_->pid());
  }

  void list_mappings() {
    memory_.emplace(process_).begin_call();
    code.clear();
    data.clear();
    for (const MapEntry& entry : memory_->map()) {
      auto object = cache_.mapped_at(*process_, entry);
      if (auto vdso = entry.path == kVdsoPath ? memory_->use_code(entry) : nullptr)
        object = vdso_ = std::make_shared<Object>(std::move(vdso));
      const auto bias =
          object ? object->file().load_bias(entry.range, entry.file_offset) : std::nullopt;
      const Mapping mapping{entry.range, entry.protection, entry.file_offset, entry.path};
      bias ? code.push_back({mapping, object.get(), *bias}) : data.push_back(mapping);
    }
  }

  uint64_t bias_of(const Object& object) const {
    for (const CodeMapping& each : code) {
      if (&each.object->file() == &object.file()) return each.bias;
    }
    fail("the dynamic linker could not load {}", object.file().path());
  }

  static std::optional<uint64_t> address_in(const Object& object, std::string_view name) {
    const auto found = std::ranges::find(object.symbols(), name, &FunctionSymbol::name);
    return found == object.symbols().end() ? std::nullopt : std::optional(found->address);
  }

  // Calls malloc once. The first call makes system calls, which would otherwise end every path that
  // allocates.
  void start_heap() {
    for (const CodeMapping& each : code) {
      const auto allocate = address_in(*each.object, "__libc_malloc");
      const auto release = address_in(*each.object, "__libc_free");
      if (allocate && release)
        command_->call(*release + each.bias, command_->call(*allocate + each.bias, kPageSize));
    }
  }

  // The program's own constructors run between its entry point and main.
  void run_to_main(const Object& object, Progress& progress) {
    if (const auto main = address_in(object, "main"))
      return command_->run_to(*main + bias_of(object));
    for (const CodeMapping& each : code) {
      if (const auto starter = address_in(*each.object, "__libc_start_main")) {
        command_->run_to(*starter + each.bias);
        return command_->run_to(command_->registers().rdi);
      }
    }
    progress.warn(
        fmt::format("cannot find main in {}, so its constructors have not run", executable));
  }

  ObjectCache cache_;
  std::optional<LaunchedCommand> command_;
  std::shared_ptr<const Process> process_;
  std::optional<LiveMemory> memory_;
  std::shared_ptr<const Object> vdso_;
};

}  // namespace

std::unique_ptr<Program> load_program(const std::string& object, const std::string& function,
                                      Progress& progress) {
  return std::make_unique<LoadedProgram>(object, function, progress);
}

}  // namespace microflow
