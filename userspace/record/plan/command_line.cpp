#include "record/plan/command_line.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "binary/elf/program_headers.h"

namespace microflow {
namespace {

// Opens the file that execvp() would run.
UniqueFd open_command(const std::string& command) {
  const char* directories = std::getenv("PATH");
  if (command.find('/') != std::string::npos || directories == nullptr)
    return open_if_regular(command);
  for (const std::string_view directory : split(directories, ':')) {
    const std::string path = fmt::format("{}/{}", directory.empty() ? "." : directory, command);
    UniqueFd fd = ::access(path.c_str(), X_OK) == 0 ? open_if_regular(path) : UniqueFd();
    if (fd) return fd;
  }
  return {};
}

bool is_dynamic_executable(const std::string& word) {
  UniqueFd fd = open_command(word);
  try {
    return fd && debug_pointer_of(ElfFile(std::move(fd), word));
  } catch (const Error&) {
    return false;  // It is some other kind of file.
  }
}

// If the command is a script, the program that its first line names.
std::optional<std::string> interpreter_of(const std::string& command) {
  const UniqueFd fd = open_command(command);
  // The kernel reads no more than this.
  std::array<uint8_t, 256> head{};
  std::string_view text = as_text(ByteView(head).first(fd ? read_at(fd.get(), 0, head) : 0));
  if (!text.starts_with("#!")) return std::nullopt;
  text = trim(text.substr(2, text.find('\n') - 2));
  return std::string(text.substr(0, text.find_first_of(" \t")));
}

}  // namespace

std::optional<std::string> wrapper_warning(const std::vector<std::string>& command,
                                           const ElfFile& program) {
  if (interpreter_of(command.front())) {
    return fmt::format(
        "{} is a script, so functions are looked for in its interpreter, {}. To record a program "
        "that the script starts, name that program or its library with -x.",
        command.front(), program.path());
  }
  const bool runs_commands = std::ranges::any_of(
      imports_of(program), [](const Import& each) { return each.name.starts_with("execvp"); });
  const auto wrapped = std::find_if(command.begin() + 1, command.end(), is_dynamic_executable);
  if (!runs_commands || wrapped == command.end()) return std::nullopt;
  return fmt::format(
      "functions are looked for in {} and its libraries. If it goes on to run {}, name that "
      "program "
      "or its library with -x.",
      program.path(), *wrapped);
}

std::string program_of(const std::vector<std::string>& command, ObjectCache& cache) {
  if (const auto interpreter = interpreter_of(command.front())) return *interpreter;
  if (!linker_notifier_of(*cache.named(nullptr, command.front()))) return command.front();
  // The linker's own options come first, and none of them names an executable.
  const auto program = std::find_if(command.begin() + 1, command.end(), is_dynamic_executable);
  return program != command.end() ? *program : command.front();
}

void run_past_dynamic_linker(LaunchedCommand& command,
                             const std::shared_ptr<const Process>& process, ObjectCache& cache) {
  const LoadedObject linker = cache.loaded_in(*process, process->memory_map()).front();
  const auto notifier = linker_notifier_of(*linker.object);
  if (!notifier) return;
  // When the linker first calls its debugger hook, it has mapped the program, though perhaps none
  // of the libraries.
  command.run_to(*notifier + linker.bias);
  const LoadedObject program = cache.loaded_in(*process, process->memory_map()).front();
  if (program.object != linker.object)
    command.run_to(entry_point_of(program.object->file()) + program.bias);
}

}  // namespace microflow
