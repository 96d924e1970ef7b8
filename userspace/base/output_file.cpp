#include "recording/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

std::optional<uint64_t> number_from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : parse_unsigned(value);
}

void give_to_sudo_user(int fd) {
  const auto user = number_from_environment("SUDO_UID");
  const auto group = number_from_environment("SUDO_GID");
  if (::geteuid() != 0 || !user || !group) return;
  // On a file system without owners the file stays root's, which is safe.
  [[maybe_unused]] const int result = ::fchown(fd, *user, *group);
}

void move_if_present(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0 && errno != ENOENT) {
    fail_errno("cannot move {} to {}", from, to);
  }
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), temporary_path_(path_ + ".XXXXXX") {
  struct stat existing {};
  if (path_.empty()) fail("the output file's name is empty");
  if (::stat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail("cannot write {}: it exists and is not a regular file", path_);
  }
  fd_ = UniqueFd(::mkostemp(temporary_path_.data(), O_CLOEXEC));
  if (!fd_) fail_errno("cannot create {}", path_);
  give_to_sudo_user(fd_.get());
}

OutputFile::~OutputFile() {
  if (published_) return;
  ::unlink(temporary_path_.c_str());
  ::unlink((temporary_path_ + "-journal").c_str());
}

void OutputFile::publish() {
  // A journal left by a killed recorder belongs with its file, and would wreck any other.
  if (::access(path_.c_str(), F_OK) == 0) {
    move_if_present(path_, path_ + ".old");
    ::unlink((path_ + ".old-journal").c_str());
    move_if_present(path_ + "-journal", path_ + ".old-journal");
  }
  ::unlink((path_ + "-journal").c_str());
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0)
    fail_errno("cannot create {}", path_);
  published_ = true;
}

void OutputFile::write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(fd_.get(), text.data(), text.size());
    if (count < 0 && errno == ENOSPC) fail("cannot write {}: the disk is full", path_);
    if (count < 0 && errno != EINTR) fail_errno("cannot write {}", path_);
    if (count > 0) text.remove_prefix(count);
  }
}

void OutputFile::share() {
  const mode_t mask = ::umask(0077);
  ::umask(mask);
  // On a file system without modes there is nothing to do.
  ::fchmod(fd_.get(), 0666 & ~mask);
}

uint64_t OutputFile::sync() const {
  if (::fsync(fd_.get()) != 0) fail_errno("cannot write {}", path_);
  return file_size(fd_.get());
}

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first {};
  struct stat second {};
  return ::stat(a.c_str(), &first) == 0 && ::stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

void refuse_to_replace(const std::string& input, const std::string& output) {
  if (is_same_file(input, output) || is_same_file(input, output + ".old"))
    fail("writing {} would replace the input {}; choose another name", output, input);
}

}  // namespace microflow
