#include "explain/source/source_map.h"

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr uint64_t kLargestSourceFile = 32 << 20;
constexpr size_t kLongestSourceLine = 200;

struct SeenInstruction {
  const DecodedInstruction* decoded = nullptr;
  // The range of addresses that its first memory operand accessed.
  Address lowest{UINT64_MAX};
  Address highest;
};

std::string global_holding(Address lowest, Address highest, SpaceOrigins& space) {
  SpaceOrigins::Loaded* loaded = space.object_below(lowest);
  if (loaded == nullptr) return "";
  const std::string name = loaded->origins.global_at(lowest.value() - loaded->bias);
  return name == loaded->origins.global_at(highest.value() - loaded->bias) ? name : "";
}

ExplainedInstruction describe(const SeenInstruction& seen, SpaceOrigins& space) {
  const uint64_t address = seen.decoded->instruction.address;
  ExplainedInstruction described{.address = Address(address),
                                 .text = disassemble(seen.decoded->bytes, address)};
  SpaceOrigins::Loaded* loaded = space.object_at(described.address);
  if (loaded == nullptr) {
    described.label = described.address.hex();
    described.frames = {{"[vdso or generated code]"}};
    return described;
  }
  const uint64_t own = address - loaded->bias;
  described.label = loaded->origins.label_at(own);
  described.frames = loaded->origins.frames_at(own);
  if (const Instruction& instruction = seen.decoded->instruction; instruction.has_target()) {
    described.text.erase(std::min(described.text.rfind(" 0x"), described.text.size()));
    const std::string target = loaded->origins.label_at(instruction.target - loaded->bias);
    // A jump within the function needs only its offset.
    const size_t plus = described.label.rfind('+');
    described.text +=
        ' ' + target.substr(target.starts_with(described.label.substr(0, plus + 1)) ? plus : 0);
  }
  const std::vector<MemoryOperand> operands = memory_operands(seen.decoded->bytes, address);
  if (operands.empty() || seen.lowest > seen.highest) return described;
  described.variable = loaded->origins.variable_behind(own, operands.front());
  if (described.variable.empty())
    described.variable = global_holding(seen.lowest, seen.highest, space);
  return described;
}

std::map<uint64_t, SeenInstruction> instructions_seen_in(const std::vector<DecodedCall*>& calls) {
  std::map<uint64_t, SeenInstruction> all;
  for (const DecodedCall* call : calls) {
    std::vector<SeenInstruction*> own;
    own.reserve(call->instructions.size());
    for (const DecodedInstruction& decoded : call->instructions)
      own.push_back(
          &all.try_emplace(decoded.instruction.address, SeenInstruction{&decoded}).first->second);
    for (const Access& access : call->accesses) {
      if (access.operand != 0) continue;
      SeenInstruction& seen = *own[call->steps[access.step]];
      seen.lowest = std::min(seen.lowest, access.range.start);
      seen.highest = std::max(seen.highest, access.range.start);
    }
  }
  return all;
}

// Tries ever shorter suffixes of `path` under `directory`, and then `path` itself.
UniqueFd open_source_file(const std::string& directory, const std::string& path) {
  const std::string rooted = '/' + path;
  for (size_t slash = 0; !directory.empty() && slash != std::string::npos;
       slash = rooted.find('/', slash + 1)) {
    if (UniqueFd fd = open_if_regular(directory + rooted.substr(slash))) return fd;
  }
  return open_if_regular(path);
}

std::vector<std::string> read_source_lines(const std::string& directory, const std::string& path) {
  const UniqueFd fd = open_source_file(directory, path);
  if (!fd || file_size(fd.get()) > kLargestSourceFile) return {};
  Bytes bytes(file_size(fd.get()));
  bytes.resize(read_at(fd.get(), 0, bytes));
  std::vector<std::string> lines;
  for (const std::string_view line : split(as_text(bytes), '\n'))
    std::ranges::replace(lines.emplace_back(trim(line).substr(0, kLongestSourceLine)), '\t', ' ');
  return lines;
}

}  // namespace

void describe_instructions(const std::vector<DecodedCall*>& calls, SpaceOrigins& origins,
                           ExplainResult& result) {
  for (const auto& [address, seen] : instructions_seen_in(calls)) {
    ExplainedInstruction described = describe(seen, origins);
    // A compiler gives no line to an instruction that it has merged from several. The line of the
    // one before it is the best guess.
    if (described.frames.size() == 1 && described.frames.back().file.empty() &&
        !result.instructions.empty()) {
      const SourceFrame& before = result.instructions.back().frames.front();
      if (before.function == described.frames.back().function) described.frames = {before};
    }
    result.instructions.push_back(std::move(described));
  }
}

std::optional<CodeIndex> code_index_of(Address address, const ExplainResult& result) {
  const auto found =
      std::ranges::lower_bound(result.instructions, address, {}, &ExplainedInstruction::address);
  if (found == result.instructions.end() || found->address != address) return std::nullopt;
  return found - result.instructions.begin();
}

void add_source_text(const std::string& directory, ExplainResult& result) {
  std::map<std::string, std::vector<std::string>> files;
  for (ExplainedLine& line : result.lines) {
    if (line.frame.file.empty()) continue;
    const auto [file, is_new] = files.try_emplace(line.frame.file);
    if (is_new) file->second = read_source_lines(directory, line.frame.file);
    if (line.frame.line >= 1 && line.frame.line <= std::ssize(file->second))
      line.text = file->second[line.frame.line - 1];
  }
}

}  // namespace microflow
