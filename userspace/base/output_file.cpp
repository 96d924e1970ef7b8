#include "base/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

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
  // If the file system does not support owners, the file stays root's, which is safe.
  [[maybe_unused]] const int result = ::fchown(fd, *user, *group);
}

void move_if_present(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0 && errno != ENOENT) {
    fail_errno("cannot move {} to {}", from, to);
  }
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat existing {};
  if (path_.empty()) fail("the output file's name is empty");
  if (::stat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail("cannot write {}: it exists and is not a regular file", path_);
  }
  // Check the longest name that publish() uses, so that a name that is too long fails now and not
  // after all the work has been done.
  if (::access((path_ + ".old-journal").c_str(), F_OK) != 0 && errno == ENAMETOOLONG)
    fail_errno("cannot create {}", path_);
  const std::string directory = path_.substr(0, path_.rfind('/') + 1) + ".";
  fd_ = UniqueFd(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!fd_ && errno == EOPNOTSUPP) {
    fd_ = UniqueFd(::open(temporary_name_.emplace(path_).c_str(),
                          O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  }
  if (!fd_) fail_errno("cannot create {}", path_);
  give_to_sudo_user(fd_.get());
}

// linkat() cannot replace an existing file. So the file is linked under a temporary name first, and
// then renamed.
void OutputFile::give_temporary_name() {
  if (temporary_name_) return;
  const std::string open_path = fmt::format("/proc/self/fd/{}", fd_.get());
  if (::linkat(AT_FDCWD, open_path.c_str(), AT_FDCWD, temporary_name_.emplace(path_).c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
    fail_errno("cannot create {}", path_);
  }
}

void OutputFile::publish() {
  // This can fail on a full disk, so it comes before the earlier file is moved.
  give_temporary_name();
  // A killed recorder can leave an SQLite journal. The journal must move with its database, because
  // SQLite would corrupt any other database by applying it.
  if (::access(path_.c_str(), F_OK) == 0) {
    move_if_present(path_, path_ + ".old");
    ::unlink((path_ + ".old-journal").c_str());
    move_if_present(path_ + "-journal", path_ + ".old-journal");
  }
  ::unlink((path_ + "-journal").c_str());
  replace();
}

void OutputFile::replace() {
  give_temporary_name();
  if (std::rename(temporary_name_->c_str(), path_.c_str()) != 0)
    fail_errno("cannot create {}", path_);
  temporary_name_.reset();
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
  // A failure is ignored: some file systems do not support modes.
  ::fchmod(fd_.get(), 0666 & ~mask);
}

uint64_t OutputFile::sync() const {
  if (::fsync(fd_.get()) != 0) fail_errno("cannot write {}", path_);
  return file_size(fd_.get());
}

void make_private_folder(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::create_directories(path, error)) {
    if (error) fail("cannot create the folder {}: {}", path, error.message());
    return;
  }
  const UniqueFd folder = open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  ::fchmod(folder.get(), 0700);
  give_to_sudo_user(folder.get());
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
