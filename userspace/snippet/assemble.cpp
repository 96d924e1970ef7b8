#include "snippet/assemble.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/memory_file.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/elf/elf_file.h"
#include "os/perf_process.h"
#include "os/spawn.h"

namespace microflow {
namespace {

// Runs one of binutils' programs from `input` to `output`, and fails with its own message.
void run_tool(std::vector<std::string> command, const UniqueFd& input, const UniqueFd& output,
              const std::string& name) {
  constexpr rlim_t kMostOutput = 16 << 20;
  constexpr rlim_t kMostSeconds = 10;
  const UniqueFd messages = memory_file("messages", "");
  command.insert(command.end(), {"-o", own_path_of(output.get()), own_path_of(input.get())});
  const SpawnResult child = spawn(command, [&] {
    const rlimit size{kMostOutput, kMostOutput};
    const rlimit time{kMostSeconds, kMostSeconds};
    ::setrlimit(RLIMIT_FSIZE, &size);
    ::setrlimit(RLIMIT_CPU, &time);
    return ::fcntl(input.get(), F_SETFD, 0) == 0 && ::fcntl(output.get(), F_SETFD, 0) == 0 &&
           ::dup2(messages.get(), STDERR_FILENO) >= 0;
  });
  if (!child.pid) fail_errno("cannot run {}, which is part of binutils", command.front());
  int status = 0;
  ::waitpid(*child.pid, &status, 0);
  if (status == 0) return;
  std::string text = try_read_text(own_path_of(messages.get())).value_or("");
  const std::string path = own_path_of(input.get());
  for (size_t at = 0; (at = text.find(path, at)) != std::string::npos; at += name.size())
    text.replace(at, path.size(), name);
  fail("{} does not assemble:\n{}", name,
       WIFSIGNALED(status) ? "it takes too long, or makes too much code" : trim(text));
}

}  // namespace

Bytes assemble(const std::string& text, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.find('\0') != std::string::npos)
    fail("{} has zero bytes, so it is not text in ASCII or UTF-8", name);
  std::vector<std::string> as = {"as", "--64"};
  const auto is_register = [](char first, char second) {
    return first == '%' && std::isalpha(static_cast<unsigned char>(second)) != 0;
  };
  if (std::ranges::adjacent_find(text, is_register) == text.end())
    as.insert(as.end(), {"-msyntax=intel", "-mmnemonic=intel", "-mnaked-reg"});
  const UniqueFd source = memory_file(
      "snippet", text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0) + '\n');
  const UniqueFd object = memory_file("object", "");
  UniqueFd linked = memory_file("linked", "");
  run_tool(as, source, object, name);
  // As a library, it can refer neither to its own address nor to a symbol that it lacks.
  run_tool({"ld", "-shared", "-z", "defs", "-z", "text", "-Bsymbolic"}, object, linked, name);
  const ElfFile file(std::move(linked), name, ElfFile::Contents::kDebugOnly);
  for (const char* data : {".data", ".rodata", ".bss"}) {
    if (file.find_section(data) != nullptr)
      fail_with_hint(fmt::format("{} has data, in {}", name, data),
                     "Use the memory that rdi and rsi point to, and fill it in with --setup.");
  }
  const Section* code = file.find_section(".text");
  if (code == nullptr) return {};
  if (code->bytes.size() > kMaxSnippetSize) {
    fail("{} makes {} of code, and the limit is {}", name, format_bytes(code->bytes.size()),
         format_bytes(kMaxSnippetSize));
  }
  return {code->bytes.begin(), code->bytes.end()};
}

}  // namespace microflow
