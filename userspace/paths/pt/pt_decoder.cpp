#include "paths/pt/pt_decoder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/clock.h"
#include "base/embed.h"
#include "base/error.h"
#include "base/text.h"
#include "os/perf_process.h"

MICROFLOW_EMBED(dlfilter_image, MICROFLOW_DLFILTER_PATH)

namespace microflow {
namespace {

constexpr std::string_view kErrorPrefix = " instruction trace error ";
constexpr size_t kLongestLine = 1 << 20;

// The fields of one of the dlfilter's lines, which follow a letter and are separated by tabs.
class FilterFields {
 public:
  explicit FilterFields(std::string_view line) : line_(line), rest_(line.substr(2)) {}

  std::string_view text() {
    const std::string_view field = rest_.substr(0, rest_.find('\t'));
    rest_.remove_prefix(std::min(rest_.size(), field.size() + 1));
    return field;
  }
  uint64_t number(uint64_t limit = UINT64_MAX) {
    const auto value = parse_unsigned(text(), 16);
    if (!value || *value > limit) refuse();
    return *value;
  }
  // Times are limited so that adding and subtracting them cannot overflow.
  int64_t time() { return static_cast<int64_t>(number(INT64_MAX / 4)); }
  [[noreturn]] void refuse() const {
    fail("`perf script` printed a line that makes no sense: {}", line_.substr(0, 200));
  }

 private:
  std::string_view line_;
  std::string_view rest_;
};

// The number that follows `label`; 0 if there is none.
int64_t number_after(std::string_view line, std::string_view label) {
  int64_t value = 0;
  if (const size_t at = line.find(label); at != std::string_view::npos) {
    std::from_chars(line.data() + at + label.size(), line.data() + line.size(), value);
  }
  return value;
}

// Rejects a truncated or unfinished file, on which perf 6.1 crashes or loops for ever.
void check_perf_header(int fd, const std::string& path) {
  constexpr uint64_t kPipeHeaderSize = 16;
  std::array<uint8_t, 56> header{};
  const size_t filled = read_at(fd, 0, header);
  if (!as_text(header).starts_with("PERFILE2")) fail("{} is not a file from `perf record`", path);
  if (load<uint64_t>(header, 8) == kPipeHeaderSize)
    fail("{} was written through a pipe; give `perf record` the file with -o", path);
  const uint64_t data_offset = load<uint64_t>(header, 40).value();
  const uint64_t data_size = load<uint64_t>(header, 48).value();
  const uint64_t size = file_size(fd);
  if (filled < header.size() || data_offset > size || data_size > size - data_offset)
    fail("{} is truncated: it ends before its trace does", path);
  if (data_size == 0) fail("{} is unfinished: `perf record` still runs, or was killed", path);
}

UniqueFd open_perf_data(const std::string& path) {
  UniqueFd fd = open_file(path);
  struct stat status {};
  ::fstat(fd.get(), &status);
  if (status.st_uid != 0 && status.st_uid != ::geteuid()) {
    fail("{} belongs to another user, so perf will not read it; run this as its owner", path);
  }
  // `perf record --kcore` makes a directory.
  if (S_ISDIR(status.st_mode)) return fd;
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path);
  check_perf_header(fd.get(), path);
  return fd;
}

void for_each_line(int fd, const std::function<void(std::string_view)>& visit) {
  std::string buffer(kLongestLine, 0);
  for (size_t filled = 0;;) {
    const ssize_t count = ::read(fd, buffer.data() + filled, buffer.size() - filled);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_errno("cannot read from perf");
    if (count == 0) return;
    std::string_view rest(buffer.data(), filled + count);
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      visit(rest.substr(0, end));
    }
    if (rest.size() == buffer.size()) fail("`perf script` printed a line of over a megabyte");
    std::memmove(buffer.data(), rest.data(), filled = rest.size());
  }
}

}  // namespace

DecodedTotals PtDecoder::decode(const std::string& perf_data,
                                const std::vector<ThreadStretch>& wanted) {
  const UniqueFd data = open_perf_data(perf_data);
  const UniqueFd filter = memory_file("microflow-dlfilter", as_text(dlfilter_image()));
  std::string list;
  for (const ThreadStretch& stretch : wanted) {
    list += fmt::format("{} {} {}\n", stretch.thread, stretch.from_ns, stretch.to_ns);
  }
  const UniqueFd stretches = memory_file("microflow-stretches", list);
  Pipe output;
  PerfProcess perf(
      {"script", "--input=" + own_path_of(data.get()), "--itrace=be", "--no-demangle",
       "--fields=tid", "--dlfilter=" + own_path_of(filter.get()),
       "--dlarg=" + own_path_of(stretches.get())},
      {.output = output.write_end.get(), .inherited = {data.get(), filter.get(), stretches.get()}});
  output.write_end.reset();
  for_each_line(output.read_end.get(), [this](std::string_view line) { read_line(line); });
  if (!perf.wait(60 * kSecond) || !perf.has_succeeded() || !totals_) {
    fail("`perf script` could not decode {}: {}", perf_data, perf.error_text());
  }
  return *totals_;
}

void PtDecoder::read_line(std::string_view line) {
  if (line.starts_with("B\t")) return read_branch(line);
  if (line.starts_with("R\t")) return read_routine(line);
  if (line.starts_with(kErrorPrefix)) return read_error(line);
  if (line.starts_with("T\t")) {
    FilterFields fields(line);
    totals_ = {fields.number(), errors_, fields.time(), fields.time()};
  }
}

void PtDecoder::read_branch(std::string_view line) {
  static_assert(BranchKind::kResume == BranchKind{4});
  constexpr std::string_view kLetters = "crjeb";
  FilterFields fields(line);
  const auto thread = static_cast<int>(fields.number(UINT32_MAX));
  const int64_t time = fields.time();
  const std::string_view letter = fields.text();
  if (letter.size() != 1 || kLetters.find(letter) == std::string_view::npos || routines_.empty())
    fields.refuse();
  const auto place = [&] {
    return CodePlace{fields.number(), &routines_[fields.number(routines_.size() - 1)]};
  };
  visit_(thread, {static_cast<BranchKind>(kLetters.find(letter)), time, place(), place()});
}

void PtDecoder::read_routine(std::string_view line) {
  FilterFields fields(line);
  const Routine& routine = routines_.emplace_back(Routine{
      std::string(fields.text()), fields.number(), std::string(fields.text()), fields.number()});
  build_ids_[routine.object] = fields.text();
}

// Parses a line such as:
// " instruction trace error type 1 time 641.256845844 cpu 3 pid 7 tid 7 ip 0x4000 code 5: ..."
void PtDecoder::read_error(std::string_view line) {
  constexpr int64_t kNoCodeError = 5;
  constexpr int64_t kOverflowError = 7;
  ++errors_;
  const int64_t code = number_after(line, " code ");
  const BranchKind kind = code == kNoCodeError     ? BranchKind::kNoCode
                          : code == kOverflowError ? BranchKind::kOverflow
                                                   : BranchKind::kLost;
  visit_(static_cast<int>(number_after(line, " tid ")), {kind});
}

std::string PtDecoder::build_id_of(const std::string& object) const {
  const auto found = build_ids_.find(object);
  return found == build_ids_.end() ? "" : found->second;
}

}  // namespace microflow
