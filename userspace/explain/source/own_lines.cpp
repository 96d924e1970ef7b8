#include "explain/source/own_lines.h"

#include <algorithm>
#include <cctype>

#include "binary/functions/library_code.h"
#include "explain/source/source_map.h"

namespace microflow {
namespace {

class LineFolder {
 public:
  // Whatever file and object the calls start in are the user's, even if they are a library's.
  LineFolder(SpaceOrigins& origins, ExplainResult& result, CodeIndex entry)
      : result_(result),
        own_object_(origins.object_at(result.instructions[entry].address)),
        own_frame_(result.instructions[entry].frames.front()) {
    for (CodeIndex index = 0; index < result.instructions.size(); ++index)
      own_sites_.push_back(own_site_of(index, origins));
    start_ = own_sites_[entry].value_or(Site{entry, line_for(own_frame_, entry)});
  }

  std::vector<Site> fold(DecodedCall& call);
  void finish();

 private:
  bool is_own(const SourceFrame& frame) const;
  std::optional<Site> own_site_of(CodeIndex index, SpaceOrigins& origins);
  uint32_t line_for(const SourceFrame& frame, CodeIndex index);

  ExplainResult& result_;
  const SpaceOrigins::Loaded* own_object_;
  SourceFrame own_frame_;
  std::vector<std::optional<Site>> own_sites_;  // by CodeIndex; nullopt if no frame is the user's
  Site start_;
  std::map<std::pair<std::string, uint64_t>, uint32_t> lines_;
  std::map<CodeIndex, std::map<uint32_t, uint64_t>> runs_by_line_;
};

bool LineFolder::is_own(const SourceFrame& frame) const {
  if (frame.file.empty()) return own_frame_.file.empty() && !is_runtime_name(frame.function);
  return frame.file == own_frame_.file || !is_library_source(frame.file);
}

std::optional<Site> LineFolder::own_site_of(CodeIndex index, SpaceOrigins& origins) {
  ExplainedInstruction& instruction = result_.instructions[index];
  const SpaceOrigins::Loaded* loaded = origins.object_at(instruction.address);
  instruction.is_library = true;
  if (loaded != own_object_ &&
      (loaded == nullptr || is_runtime_file(loaded->object->file().path())))
    return std::nullopt;
  const std::vector<SourceFrame>& frames = instruction.frames;
  for (size_t depth = frames.size(); depth-- > 0;) {
    if (!is_own(frames[depth])) continue;
    instruction.is_library = depth + 1 < frames.size();
    return Site{index, line_for(frames[depth], index),
                instruction.is_library ? &frames[depth + 1].function : nullptr};
  }
  return std::nullopt;
}

uint32_t LineFolder::line_for(const SourceFrame& frame, CodeIndex index) {
  const ExplainedInstruction& instruction = result_.instructions[index];
  const bool has_source = !frame.file.empty();
  const auto [known, is_new] = lines_.try_emplace(
      {frame.file, has_source ? frame.line : instruction.address.value()}, result_.lines.size());
  if (is_new) {
    result_.lines.push_back(has_source ? ExplainedLine{frame, frame.position()}
                                       : ExplainedLine{frame, instruction.label, instruction.text});
  }
  return known->second;
}

std::vector<Site> LineFolder::fold(DecodedCall& call) {
  // Addresses in user space leave this many bits for the line.
  constexpr int kAddressBits = 47;
  const std::vector<DecodedInstruction> originals = std::exchange(call.instructions, {});
  std::vector<CodeIndex> codes;
  codes.reserve(originals.size());
  for (const DecodedInstruction& each : originals)
    codes.push_back(code_index_of(Address(each.instruction.address), result_).value());
  std::vector<Site> sites;
  std::vector<uint64_t> runs;
  std::map<Site, InstructionIndex> copies;
  // For each function on the stack, the last site that was the user's, in it or in its callers.
  std::vector<Site> stack = {start_};
  for (InstructionIndex& step : call.steps) {
    const DecodedInstruction& original = originals[step];
    const CodeIndex code = codes[step];
    Site& site = stack.back() = own_sites_[code].value_or(stack.back());
    site.code = code;
    if (!own_sites_[code] && site.callee == nullptr)
      site.callee = &result_.instructions[code].frames.front().function;
    const auto [copy, is_new] = copies.try_emplace(site, sites.size());
    if (is_new) {
      sites.push_back(site);
      runs.push_back(0);
      call.instructions.emplace_back(original).site +=
          own_sites_[code] ? 0 : uint64_t{site.line + 1} << kAddressBits;
    }
    ++runs[step = copy->second];
    if (original.instruction.is_call()) stack.push_back(Site(site));
    if (original.instruction.flow == Flow::kReturn && stack.size() > 1) stack.pop_back();
  }
  for (size_t index = 0; index < sites.size(); ++index)
    runs_by_line_[sites[index].code][sites[index].line] += runs[index];
  return sites;
}

void LineFolder::finish() {
  for (const auto& [code, lines] : runs_by_line_) {
    result_.instructions[code].line =
        std::ranges::max_element(lines, {}, [](const auto& each) { return each.second; })->first;
  }
}

// Drops template arguments. Rust's "<T as Trait>::" and "<impl T>::" leave an empty scope.
std::string without_type_arguments(std::string_view name) {
  const size_t symbol = std::min(name.rfind("operator"), name.size());
  std::string plain;
  int depth = 0;
  for (const char letter : name.substr(0, symbol)) {
    depth += letter == '<' ? 1 : 0;
    if (depth == 0) plain += letter;
    depth -= letter == '>' && depth > 0 ? 1 : 0;
  }
  return plain + std::string(name.substr(symbol));
}

bool is_in_identifier(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// The call of `name` in a line of source with what it is called on, or "" unless there is just one.
std::string_view call_in(std::string_view line, const std::string& name) {
  std::vector<std::string_view> calls;
  for (size_t at = 0; (at = line.find(name + '(', at)) != line.npos; at += name.size()) {
    if (at > 0 && is_in_identifier(line[at - 1])) continue;
    size_t start = at;
    while (start > 0 && (is_in_identifier(line[start - 1]) ||
                         std::string_view(".:->").find(line[start - 1]) != line.npos))
      --start;
    while (!is_in_identifier(line[start])) ++start;
    calls.push_back(line.substr(start, at + name.size() - start));
  }
  return calls.size() == 1 ? calls.front() : "";
}

}  // namespace

std::vector<std::vector<Site>> fold_into_own_lines(const std::vector<DecodedCall*>& calls,
                                                   SpaceOrigins& origins, ExplainResult& result) {
  LineFolder folder(
      origins, result,
      code_index_of(Address(calls.front()->at(0).instruction.address), result).value());
  std::vector<std::vector<Site>> sites;
  sites.reserve(calls.size());
  for (DecodedCall* call : calls) sites.push_back(folder.fold(*call));
  folder.finish();
  return sites;
}

std::string spell_library_call(std::string_view function, std::string_view line) {
  if (function.ends_with("@plt")) function.remove_suffix(4);
  const std::string plain = without_type_arguments(function);
  std::vector<std::string_view> scopes = split(plain, ':');
  std::erase(scopes, "");
  if (scopes.empty()) return std::string(function);
  const std::string name(scopes.back());
  if (is_in_identifier(name.front())) {
    if (const std::string_view call = call_in(line, name); !call.empty()) return std::string(call);
  }
  return scopes.size() > 1 ? fmt::format("{}::{}", scopes[scopes.size() - 2], name) : name;
}

}  // namespace microflow
