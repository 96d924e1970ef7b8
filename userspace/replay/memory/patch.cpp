#include "replay/memory/patch.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "binary/elf/function_name.h"
#include "binary/x86/assembler.h"

namespace microflow {
namespace {

// The parts of the region.
constexpr uint64_t kFreshStart = Patch::kRegionSize / 2;
constexpr uint64_t kMovedStart = kFreshStart + Patch::kRegionSize / 8;
constexpr uint64_t kDeadEndsStart = kMovedStart + Patch::kRegionSize / 4;
constexpr uint64_t kDeadEndSize = 2 * kPageSize;
constexpr uint64_t kMostDeadEnds = (Patch::kRegionSize - kDeadEndsStart) / kDeadEndSize;

constexpr uint8_t kBreakpointByte = 0xcc;
constexpr size_t kJumpSize = Assembler::kJumpSize;
constexpr size_t kShortJumpSize = Assembler::kShortJumpSize;

int32_t distance_to(Address target, uint64_t from) {
  const auto distance = static_cast<int64_t>(target.value() - from);
  if (static_cast<int32_t>(distance) != distance)
    fail("{} is out of its code's reach", target.hex());
  return static_cast<int32_t>(distance);
}

void write_jump(std::span<uint8_t> at, uint64_t address, Address target) {
  std::ranges::copy(Assembler(Address(address)).jump(target).code(), at.begin());
}

}  // namespace

Patch::Patch(const Build& build, const RecordedLibraries& libraries, uint64_t recorded_bias,
             Address region, uint64_t shift)
    : match_(build.match),
      libraries_(libraries),
      recorded_bias_(recorded_bias),
      region_(region),
      shift_(shift) {
  const BuildMatch& match = build.match;
  const ElfFile& file = match.other().object().file();
  for (const Segment& segment : file.segments()) {
    const uint64_t end = segment.address + segment.file_size;
    if (segment.address > kFreshStart || end + 3 * kPageSize > kFreshStart)
      fail("it is over the limit of {}", format_bytes(kFreshStart));
    image_.resize(std::max<uint64_t>(image_.size(), (end / kPageSize + 3) * kPageSize));
    std::ranges::copy(file.bytes().subspan(segment.file_offset, segment.file_size),
                      image_.begin() + static_cast<ptrdiff_t>(segment.address + shift));
  }
  dead_end("uses something that the recording cannot supply");
  if (build.types != nullptr) place_converted_variables(*build.types);
  relocate();
  for (const auto& [start, function] : match.other().functions()) redirect(function);
  write_trampolines();
  fresh_.resize((fresh_size_ + kPageSize - 1) / kPageSize * kPageSize);
  for (const auto& [symbol, offset] : fresh_offsets_) {
    const uint64_t size =
        std::min<uint64_t>(symbol->size, match.other().bytes_from(symbol->address).size());
    if (size > 0) std::memcpy(&fresh_[offset], &image_[symbol->address + shift], size);
  }
}

template <typename T>
void Patch::put(uint64_t address, T value) {
  if (address < image_.size() - shift_ - sizeof value)
    std::memcpy(&image_[address + shift_], &value, sizeof value);
}

AddressRange Patch::moved_area() const { return {region_ + kMovedStart, region_ + kDeadEndsStart}; }

void Patch::place_converted_variables(const TypePairs& types) {
  Address next = moved_area().start;
  for (const VariablePair& variable : types.variables) {
    const TypePair& type = types[variable.type];
    const Address recorded(variable.address.recorded + recorded_bias_);
    if (!type.is_changed) continue;
    converted_variables_[variable.address.other] = recorded;
    if (!type.must_move_from(recorded.value())) continue;
    const Address start = moved_variables_[recorded] = next + variable.address.other % kPageSize;
    next = (start + type.size[1]).page() + kPageSize;
    if (next > moved_area().end)
      fail("its variables that have grown are over the limit of {}",
           format_bytes(moved_area().size()));
  }
}

AddressRange Patch::code() const {
  const CodeRange code = match_.other().code();
  return image().intersect(
      {Address(code.start + bias()).page(), Address(code.end + bias() - 1).page() + kPageSize});
}

std::optional<Page> Patch::page_at(Address page) const {
  const uint64_t fresh_offset = page - (region_ + kFreshStart);
  const bool is_fresh = fresh_offset < fresh_.size();
  if (!is_fresh && !image().contains(page)) return std::nullopt;
  const auto bytes = std::make_shared<PageBytes>();
  std::ranges::copy(
      (is_fresh ? ByteView(fresh_).subspan(fresh_offset) : bytes_from(page)).first(kPageSize),
      bytes->begin());
  return Page{page, is_fresh ? PROT_READ | PROT_WRITE : PROT_READ, bytes};
}

std::vector<std::pair<const LinkSymbol*, AddressRange>> Patch::new_variables() const {
  std::vector<std::pair<const LinkSymbol*, AddressRange>> variables;
  for (const auto& [symbol, offset] : fresh_offsets_) {
    const Address start = region_ + kFreshStart + offset;
    variables.emplace_back(symbol, AddressRange{start, start + symbol->size});
  }
  return variables;
}

// Each dead end lies well inside its own unmapped range, since code may add an offset either way.
Address Patch::dead_end(const std::string& reason) {
  const auto [known, is_new] =
      dead_ends_.try_emplace(reason, region_ + kDeadEndsStart + kPageSize / 2);
  if (is_new && reasons_.size() < kMostDeadEnds) {
    known->second = known->second + reasons_.size() * kDeadEndSize;
    reasons_.push_back(reason);
  }
  return known->second;
}

std::optional<std::string> Patch::reason_at(Address address) const {
  const uint64_t index = (address - (region_ + kDeadEndsStart)) / kDeadEndSize;
  return index < reasons_.size() ? std::optional(reasons_[index]) : std::nullopt;
}

Address Patch::import(const std::string& name) {
  if (const auto address = libraries_.find(name)) return *address;
  missing_imports_.push_back(name);
  return dead_end(fmt::format("uses `{}`, which is not in the recording; record with --widen 1M",
                              parse_symbol(name).full));
}

Address Patch::address_of(const Destination& destination) {
  const auto converted = destination.symbol != nullptr
                             ? converted_variables_.find(destination.symbol->address)
                             : converted_variables_.end();
  if (converted != converted_variables_.end()) {
    const Address in_place(destination.address + recorded_bias_);
    const auto moved = moved_variables_.find(converted->second);
    return moved == moved_variables_.end() ? in_place : moved->second + (in_place - moved->first);
  }
  switch (destination.kind) {
    case Destination::Kind::kOwn: return Address(destination.address + bias());
    case Destination::Kind::kRecorded: return Address(destination.address + recorded_bias_);
    case Destination::Kind::kRefused: return dead_end(destination.reason);
    default: break;
  }
  const LinkSymbol& symbol = *destination.symbol;
  const Relocation* copy = match_.other().relocation_at(symbol.address);
  if (copy != nullptr && copy->type == R_X86_64_COPY)
    return dead_end(fmt::format("uses a library's `{}`, which the recorded build does not",
                                parse_symbol(symbol.name).full));
  if (!fresh_offsets_.contains(&symbol)) {
    // Keep the variable's offset within its cache line, and so its alignment.
    const uint64_t offset = (fresh_size_ / kLineSize + 1) * kLineSize + symbol.address % kLineSize;
    if (symbol.size > kFreshStart || offset + symbol.size > kMovedStart - kFreshStart)
      return dead_end("uses more new variables than there is room for");
    fresh_offsets_[&symbol] = offset;
    fresh_size_ = offset + symbol.size;
  }
  return region_ + kFreshStart + fresh_offsets_.at(&symbol) +
         (destination.address - symbol.address);
}

std::optional<uint64_t> Patch::recorded_slot_like(const Relocation& relocation) const {
  const auto is_own = [](const Relocation& each) {
    return each.type == R_X86_64_DTPMOD64 && (each.symbol.empty() || each.defined_at);
  };
  for (const Relocation& each : match_.recorded().relocations()) {
    const bool is_alike = each.type == relocation.type && each.symbol == relocation.symbol &&
                          each.addend == relocation.addend;
    if (!is_alike && !(is_own(each) && is_own(relocation))) continue;
    if (const auto value = libraries_.word_at(Address(each.address + recorded_bias_))) return value;
  }
  return std::nullopt;
}

std::optional<uint64_t> Patch::value_of(const Relocation& relocation) {
  switch (relocation.type) {
    case R_X86_64_RELATIVE:
      return address_of(match_.destination(relocation.addend, true, nullptr)).value();
    case R_X86_64_64:
    case R_X86_64_GLOB_DAT:
    case R_X86_64_JUMP_SLOT: break;
    case R_X86_64_DTPOFF64:
      if (relocation.defined_at) return *relocation.defined_at + relocation.addend;
      [[fallthrough]];
    case R_X86_64_DTPMOD64:
    case R_X86_64_TPOFF64: return recorded_slot_like(relocation);
    default: return std::nullopt;
  }
  if (!relocation.defined_at) return (import(relocation.symbol) + relocation.addend).value();
  // The program or another library may have interposed its own definition of a library's symbol.
  const auto bound = libraries_.find(relocation.symbol);
  if (bound && bound->value() - recorded_bias_ >= match_.recorded().end())
    return bound->value() + relocation.addend;
  const bool is_call = relocation.type == R_X86_64_JUMP_SLOT;
  return address_of(
             match_.destination(*relocation.defined_at + relocation.addend, !is_call, nullptr))
      .value();
}

void Patch::relocate() {
  for (const Relocation& relocation : match_.other().relocations()) {
    if (relocation.type == R_X86_64_NONE) continue;
    if (const auto value = value_of(relocation)) {
      put(relocation.address, *value);
      continue;
    }
    const std::string& reason = unknown_slots_[relocation.address] =
        fmt::format("needs a value that only the dynamic linker could give (relocation type {} {})",
                    relocation.type, relocation.symbol);
    put(relocation.address, dead_end(reason).value());
  }
}

void Patch::block(const MappedFunction& function, const std::string& reason) {
  if (function.range.end - function.range.start < kJumpSize) return;
  write_jump(std::span(image_).subspan(function.range.start + shift_),
             function.range.start + bias(),
             dead_end(fmt::format("runs {}, {}", parse_symbol(function.name).full, reason)));
}

void Patch::redirect(const MappedFunction& function) {
  if (!function.references) return block(function, "whose code does not decode");
  const FunctionReferences& references = *function.references;
  for (const CodeReference& reference : references.relative) {
    const Destination destination =
        match_.destination(reference.target, reference.takes_address, &function);
    const auto unknown = unknown_slots_.find(reference.target);
    const bool is_unknown =
        destination.kind == Destination::Kind::kOwn && unknown != unknown_slots_.end();
    put(reference.field,
        distance_to(is_unknown ? dead_end(unknown->second) : address_of(destination),
                    reference.next + bias()));
  }
  const bool has_thread_locals =
      references.hides_thread_local_offsets || !references.thread_local_offsets.empty();
  if (!has_thread_locals || match_.has_same_thread_locals()) return;
  bool is_followed = !references.hides_thread_local_offsets;
  for (const ThreadReference& reference : references.thread_local_offsets) {
    const auto offset = match_.thread_local_offset(reference.offset);
    put(reference.field, static_cast<int32_t>(offset.value_or(0)));
    is_followed &= offset.has_value();
  }
  if (!is_followed)
    block(function, "whose thread-local variables cannot be led to the recorded ones");
}

void Patch::write_trampolines() {
  const ElfFile& file = match_.recorded().object().file();
  recorded_file_.assign(file.bytes().begin(), file.bytes().end());
  const Section* text = file.find_section(".text");
  if (text == nullptr) fail("the recorded build has no .text section");
  const std::span<uint8_t> code =
      std::span(recorded_file_)
          .subspan(text->bytes.data() - file.bytes().data(), text->bytes.size());
  // None of the recorded code may run, or its time would pass for the other build's.
  std::ranges::fill(code, kBreakpointByte);
  std::map<uint64_t, Address> targets;  // by offset in `code`
  for (const auto& [start, function] : match_.recorded().functions()) {
    if (start - text->address >= code.size()) continue;
    const auto other = match_.functions().find(start);
    targets[start - text->address] =
        other != match_.functions().end()
            ? Address(other->second + bias())
            : dead_end(fmt::format("follows a pointer to {}, which has no match in this build",
                                   function.name.empty() ? "a nameless function"
                                                         : parse_symbol(function.name).full));
  }
  std::vector<bool> is_taken(code.size());
  const auto try_jump = [&](uint64_t offset, Address target) {
    if (offset > code.size() || code.size() - offset < kJumpSize) return false;
    const auto first = is_taken.begin() + static_cast<ptrdiff_t>(offset);
    if (std::find(first, first + kJumpSize, true) != first + kJumpSize) return false;
    std::fill_n(first, kJumpSize, true);
    write_jump(code.subspan(offset), text->address + offset + recorded_bias_, target);
    return true;
  };
  std::vector<std::pair<uint64_t, uint64_t>> cramped;  // offsets and room
  for (auto each = targets.begin(); each != targets.end(); ++each) {
    const uint64_t room =
        (std::next(each) == targets.end() ? code.size() : std::next(each)->first) - each->first;
    if (room >= kJumpSize && try_jump(each->first, each->second)) continue;
    cramped.emplace_back(each->first, room);
    std::fill_n(is_taken.begin() + static_cast<ptrdiff_t>(each->first),
                std::min<uint64_t>(room, kShortJumpSize), true);
  }
  for (const auto& [offset, room] : cramped) {
    // A one-byte function has no room for a jump. It can only be a `ret`, so keep it if the other
    // build has the same.
    if (room < kShortJumpSize && image().contains(targets.at(offset)) &&
        bytes_from(targets.at(offset)).front() == text->bytes[offset])
      code[offset] = text->bytes[offset];
    for (int step = INT8_MIN; room >= kShortJumpSize && step <= INT8_MAX; ++step) {
      if (!try_jump(offset + kShortJumpSize + step, targets.at(offset))) continue;
      const Address from(offset);
      std::ranges::copy(Assembler(from).short_jump(from + kShortJumpSize + step).code(),
                        &code[offset]);
      break;
    }
  }
}

}  // namespace microflow
