#include "explain/analysis/source_map.h"

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "binary/functions/code_origin.h"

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

// Describes instructions from the symbols and debug information of one address space.
class SpaceOrigins {
 public:
  SpaceOrigins(RecordedObjects& objects, const std::vector<Mapping>& mappings) {
    for (const Mapping& mapping : mappings) {
      if (!mapping.object || mapping.path == kVdsoPath) continue;
      const Object& object = objects.parsed(*mapping.object);
      if (const auto bias = object.file().load_bias(mapping.range, mapping.file_offset))
        loaded_.push_back(
            {mapping.range, *bias, &origins_.try_emplace(*mapping.object, object).first->second});
    }
  }

  ExplainedInstruction describe(const SeenInstruction& seen) {
    const uint64_t address = seen.decoded->instruction.address;
    ExplainedInstruction described{.address = Address(address),
                                   .text = disassemble(seen.decoded->bytes, address)};
    const auto loaded = std::ranges::find_if(
        loaded_, [&](const Loaded& each) { return each.range.contains(Address(address)); });
    if (loaded == loaded_.end()) {
      described.label = described.address.hex();
      described.frames = {{"[vdso or generated code]"}};
      return described;
    }
    const uint64_t own = address - loaded->bias;
    described.label = loaded->origins->label_at(own);
    described.frames = loaded->origins->frames_at(own);
    if (const Instruction& instruction = seen.decoded->instruction; instruction.has_target()) {
      described.text.erase(std::min(described.text.rfind(" 0x"), described.text.size()));
      described.text += ' ' + loaded->origins->label_at(instruction.target - loaded->bias);
    }
    const std::vector<MemoryOperand> operands = memory_operands(seen.decoded->bytes, address);
    if (operands.empty() || seen.lowest > seen.highest) return described;
    described.variable = loaded->origins->variable_behind(own, operands.front());
    if (described.variable.empty()) described.variable = global_holding(seen.lowest, seen.highest);
    return described;
  }

 private:
  struct Loaded {
    AddressRange range;
    uint64_t bias = 0;
    CodeOrigins* origins = nullptr;
  };

  std::string global_holding(Address lowest, Address highest) {
    for (const auto& [range, bias, origins] : loaded_) {
      std::string name = origins->global_at(lowest.value() - bias);
      if (!name.empty() && name == origins->global_at(highest.value() - bias)) return name;
    }
    return "";
  }

  std::map<RowId, CodeOrigins> origins_;
  std::vector<Loaded> loaded_;
};

std::map<uint64_t, SeenInstruction> instructions_seen_in(
    const std::vector<const SampledCall*>& calls) {
  std::map<uint64_t, SeenInstruction> all;
  for (const SampledCall* call : calls) {
    std::vector<SeenInstruction*> own;
    for (const DecodedInstruction& decoded : call->decoded.instructions)
      own.push_back(
          &all.try_emplace(decoded.instruction.address, SeenInstruction{&decoded}).first->second);
    for (const Access& access : call->decoded.accesses) {
      if (access.operand != 0) continue;
      SeenInstruction& seen = *own[call->decoded.steps[access.step]];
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

void map_to_source(const std::vector<const SampledCall*>& calls, RecordedObjects& objects,
                   const std::vector<Mapping>& mappings, ExplainResult& result) {
  SpaceOrigins origins(objects, mappings);
  std::map<std::pair<std::string, uint64_t>, uint32_t> lines;
  for (const auto& [address, seen] : instructions_seen_in(calls)) {
    ExplainedInstruction& instruction = result.instructions.emplace_back(origins.describe(seen));
    const SourceFrame& frame = instruction.frames.back();
    const auto [known, is_new] = lines.try_emplace(
        {frame.file, frame.file.empty() ? address : frame.line}, result.lines.size());
    instruction.line = known->second;
    if (is_new)
      result.lines.push_back(
          {frame, instruction.place(), frame.file.empty() ? instruction.text : ""});
  }
}

std::vector<CodeIndex> code_indexes_of(const DecodedCall& call, const ExplainResult& result) {
  std::vector<CodeIndex> indexes;
  indexes.reserve(call.instructions.size());
  for (const DecodedInstruction& decoded : call.instructions) {
    indexes.push_back(std::ranges::lower_bound(result.instructions,
                                               Address(decoded.instruction.address), {},
                                               &ExplainedInstruction::address) -
                      result.instructions.begin());
  }
  return indexes;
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
