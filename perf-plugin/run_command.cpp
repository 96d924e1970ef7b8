#include "run_command.h"

#include <fcntl.h>
#include <unistd.h>

#include <exception>
#include <filesystem>

#include "base/error.h"
#include "os/limits.h"
#include "view/terminal.h"

namespace microflow {
namespace {

constexpr int kErrorStatus = 2;

// Opens /dev/null on any of stdin, stdout and stderr that is closed. Otherwise a file that we open
// later could get descriptor 2, and our messages would be written into it.
void occupy_standard_descriptors() {
  for (int fd = 0; fd <= 2; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

}  // namespace

int run_command(int (*command)(Arguments), int argc, char** argv) {
  try {
    occupy_standard_descriptors();
    survive_file_size_limit();
    return command(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    const std::string cause = is_memory ? std::generic_category().message(ENOMEM) : error.what();
    const std::string hint = limit_hint(cause);
    TerminalProgress().note("perf microflow: " + cause + (hint.empty() ? "" : '\n' + hint));
    return kErrorStatus;
  }
}

void run_from_libexec(const std::string& name, Arguments arguments) {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  std::string path = prefix / "libexec/perf-microflow" / name;
  if (::access(path.c_str(), F_OK) != 0) {
    fail("there is no {}. The tarball for production hosts leaves `{}` out; `make install` has it",
         path, name);
  }
  std::vector<std::string> words(arguments.begin(), arguments.end());
  std::vector<char*> pointers = {path.data()};
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execv(path.c_str(), pointers.data());
  fail_errno("cannot run {}", path);
}

}  // namespace microflow
