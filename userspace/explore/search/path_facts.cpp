#include "explore/search/path_facts.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {
namespace {

Value value_of_variable(const Variable& variable, uint64_t bits) {
  const int64_t number = as_signed(bits, variable.term->width);
  return {.kind = Value::Kind::kInteger,
          .name = variable.name,
          .text = variable.is_signed ? std::to_string(number) : std::to_string(bits)};
}

Bytes bytes_in(const Call& call, AddressRange range) {
  for (auto buffer = call.buffers.rbegin(); buffer != call.buffers.rend(); ++buffer) {
    if (buffer->range().intersect(range) != range) continue;
    const auto start =
        buffer->at_entry.begin() + static_cast<ptrdiff_t>(range.start - buffer->address);
    return {start, start + static_cast<ptrdiff_t>(range.size())};
  }
  return {};
}

class BufferReader {
 public:
  BufferReader(const Seed& seed, const Input& input, const RunTrace& trace, const Call& call,
               const Function& function)
      : seed_(seed), input_(input), trace_(trace), call_(call), is_untyped_(!function.signature) {}

  // Replaces each pointer to a buffer of numbers with the buffer's contents.
  void expand(Value& value) const {
    for (Value& part : value.parts) expand(part);
    for (const InputArea& region : seed_.regions) {
      const bool leads_there =
          value.kind == Value::Kind::kAddress
              ? value.text == region.range.start.hex()
              : value.kind == Value::Kind::kText && value.address == region.range.start;
      // Untyped memory that contains pointers is a structure, so do not show it as text.
      const bool is_record =
          is_untyped_ && region.end_variable - region.first_variable + 1 < region.count();
      if (region.holds_numbers && leads_there && !is_record)
        value = contents_of(region, value.name);
    }
    value.address.reset();
  }

 private:
  // How many elements the run read, or its length argument covers. Later elements are left over
  // from other inputs, and do not matter.
  uint64_t elements_used(const InputArea& region) const {
    uint64_t bytes = trace_.is_cut ? region.range.size() : 0;
    for (const Touch& touch : trace_.touches) {
      if (!touch.writes && touch.range.overlaps(region.range))
        bytes = std::max(bytes, touch.range.end - region.range.start);
    }
    return std::min(region.count(),
                    std::max((bytes + region.element_size - 1) / region.element_size,
                             length_of(region).value_or(0)));
  }

  std::optional<uint64_t> length_of(const InputArea& region) const {
    for (const size_t each : region.lengths) {
      if (sounds_like_length(seed_.variables[each].name) && input_[each] <= region.count())
        return input_[each];
    }
    return std::nullopt;
  }

  Value contents_of(const InputArea& region, const std::string& name) const {
    const Bytes bytes = bytes_in(call_, region.range);
    const uint64_t count = std::min(elements_used(region), bytes.size() / region.element_size);
    if (region.is_text || is_untyped_) {
      std::string text(as_text(bytes).substr(0, count));
      if (!length_of(region))
        text.resize(is_untyped_ ? text.find_last_not_of('\0') + 1
                                : std::min(text.find('\0'), text.size()));
      return {.kind = Value::Kind::kText, .name = name, .text = text};
    }
    const Variable* first = region.first_variable < region.end_variable
                                ? &seed_.variables[region.first_variable]
                                : nullptr;
    if (first == nullptr || first->size() != region.element_size)
      return {.kind = Value::Kind::kAddress, .name = name, .text = region.range.start.hex()};
    Value list{.kind = Value::Kind::kList, .name = name};
    for (uint64_t index = 0; index < count; ++index) {
      uint64_t bits = 0;
      std::memcpy(&bits, &bytes[index * region.element_size], region.element_size);
      list.parts.push_back(first->kind == TypeKind::kFloat ? float_value(bits, region.element_size)
                                                           : value_of_variable(*first, bits));
    }
    return list;
  }

  static Value float_value(uint64_t bits, uint64_t size) {
    return {.kind = Value::Kind::kFloat,
            .text = size == sizeof(float)
                        ? fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(bits)))
                        : fmt::format("{}", std::bit_cast<double>(bits))};
  }

  const Seed& seed_;
  const Input& input_;
  const RunTrace& trace_;
  const Call& call_;
  bool is_untyped_;
};

std::vector<Value> read_globals(const Seed& seed, const Input& input, const Call& call,
                                const InputPlan& plan) {
  std::vector<Value> values;
  for (const Global& global : plan.globals) {
    if (global.type != Signature::kVoid) {
      // To reuse the argument reader, present the global as a parameter that is passed by address.
      Function holder{.signature = plan.types};
      holder.signature->parameters = {{global.name,
                                       global.type,
                                       {{Place::kConstant, global.range.start.value(), kWord}},
                                       true}};
      values.push_back(read_arguments(holder, call).front());
      continue;
    }
    Value list{.kind = Value::Kind::kList, .name = global.name};
    for (size_t index = 0; index < input.size(); ++index) {
      const Variable& variable = seed.variables[index];
      if (variable.place == Place::kStack && global.range.contains(Address(variable.where)))
        list.parts.push_back(value_of_variable(variable, input[index]));
    }
    values.push_back(list.parts.size() == 1 ? list.parts.front() : list);
  }
  return values;
}

std::string name_of_memory(Address address, const Seed& seed, SymbolMap& symbols) {
  constexpr uint64_t kStackReach = 256 << 10;
  for (const InputArea& region : seed.regions) {
    if (region.range.contains(address)) return region.name;
  }
  if (seed.call.registers.stack_pointer() + kPageSize - address < kStackReach) return "stack";
  const auto global = symbols.global_at(address);
  return global ? global->name : "other";
}

std::vector<MemoryUse> memory_used(const Seed& seed, const RunTrace& trace, SymbolMap& symbols) {
  std::vector<std::tuple<bool, Address, Address>> ranges;
  ranges.reserve(trace.touches.size());
  for (const Touch& touch : trace.touches)
    ranges.emplace_back(touch.writes, touch.range.start, touch.range.end);
  std::ranges::sort(ranges);
  std::map<std::string, MemoryUse> uses;
  std::array<Address, 2> counted_to;
  for (const auto& [writes, start, end] : ranges) {
    Address& counted = counted_to.at(writes ? 1 : 0);
    if (end <= std::max(start, counted)) continue;
    MemoryUse& use = uses[name_of_memory(start, seed, symbols)];
    (writes ? use.bytes_written : use.bytes_read) += end - std::max(start, counted);
    counted = end;
  }
  std::vector<MemoryUse> list;
  list.reserve(uses.size());
  for (const auto& [name, use] : uses) list.push_back({name, use.bytes_read, use.bytes_written});
  return list;
}

}  // namespace

ExploredPath describe_path(const Seed& seed, const Input& input, const RunTrace& trace,
                           const Call& call, const Function& function, const InputPlan& plan,
                           SymbolMap& symbols) {
  ExploredPath path{read_arguments(function, call), read_globals(seed, input, call, plan)};
  const BufferReader reader(seed, input, trace, call, function);
  for (std::vector<Value>* values : {&path.arguments, &path.globals}) {
    for (Value& value : *values) reader.expand(value);
  }
  for (const InputArea& region : seed.regions) {
    if (region.holds_numbers) path.buffers.emplace_back(region.name, bytes_in(call, region.range));
  }
  path.verdict = call.verdict;
  if (can_be_timed(call.verdict.status)) path.result = read_result(function, call);
  std::set<std::string> lines = {""};
  for (const Address address : trace.instructions) {
    if (!symbols.is_in_own_object(address)) continue;
    if (const auto [line, is_new] = lines.insert(symbols.line_at(address)); is_new)
      path.lines.push_back(*line);
  }
  path.memory = memory_used(seed, trace, symbols);
  path.is_cut = trace.is_cut;
  if (!trace.is_cut) path.instruction_count = trace.instruction_count;
  return path;
}

std::vector<std::string> names_of_inputs(const Seed& seed) {
  std::vector<std::string> names;
  std::string_view array;
  for (const Variable& variable : seed.variables) {
    const std::string_view name = variable.name;
    const std::string_view stem = name.substr(0, name.find('['));
    if (stem.size() == name.size() || stem != array) {
      names.push_back(variable.name);
    } else {
      names.back() =
          fmt::format("{}[0..{}", stem, name.substr(stem.size() + 1, name.find(']') - stem.size()));
    }
    array = stem;
  }
  return names;
}

}  // namespace microflow
