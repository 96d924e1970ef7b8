#include "replay/builds/memory_names.h"

#include <elf.h>
#include <gelf.h>

#include <algorithm>

#include "binary/dwarf/type_reader.h"
#include "binary/elf/function_name.h"
#include "model/value_layout.h"

namespace microflow {
namespace {

constexpr size_t kMostRegions = 1024;
constexpr uint64_t kMostElementsFollowed = 64;

// A static variable in a C function is `name.3` from GCC, and `function.name` from Clang.
std::string variable_name(const std::string& symbol) {
  const size_t dot = symbol.find('.');
  if (dot == std::string::npos || symbol.starts_with("_Z")) return parse_symbol(symbol).plain;
  const std::string rest = symbol.substr(dot + 1);
  const bool is_suffix = std::isdigit(static_cast<unsigned char>(rest[0])) != 0 ||
                         rest.starts_with("lto_priv") || rest.starts_with("llvm.");
  return is_suffix ? symbol.substr(0, dot) : rest.substr(0, rest.find('.'));
}

// From the start of a program's thread-local block to the thread pointer; 0 for a library, whose
// block only the dynamic linker could find.
uint64_t thread_block_offset(const ElfFile& file) {
  // The C library can be run as a program too, but only libraries define symbol versions.
  if (file.find_section(".interp") == nullptr || file.find_section(".gnu.version_d") != nullptr)
    return 0;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(file.handle(), index, &segment) != nullptr; ++index) {
    const uint64_t step = std::max<uint64_t>(segment.p_align, 1);
    if (segment.p_type == PT_TLS) return (segment.p_memsz + step - 1) / step * step;
  }
  return 0;
}

// A gap of a whole word is the pointer to a virtual table, which the types leave out. The end of a
// class that has one may hold the members of a class derived from it.
bool is_padding(const Signature& types, TypeId id, uint64_t offset) {
  const Type& type = types.type(id);
  if (offset >= type.size || holds_data(types, id, offset) || !holds_data(types, id, 0))
    return false;
  const uint64_t word = offset / kWord * kWord;
  for (uint64_t byte = word; byte < word + kWord; ++byte) {
    if (holds_data(types, id, byte)) return true;
  }
  return false;
}

}  // namespace

bool is_part_of(std::string_view name, std::string_view whole) {
  if (name.starts_with('*') && !whole.starts_with('*')) name.remove_prefix(1);
  if (!name.starts_with(whole)) return false;
  name.remove_prefix(whole.size());
  return name.empty() || std::string_view(".-[(").find(name.front()) != std::string_view::npos;
}

MemoryNames::ObjectIndex::ObjectIndex(const Object& object) : debug_info(object), origins(object) {
  std::vector<LinkSymbol> symbols = link_symbols({&object.file(), &object.dwarf_file()});
  std::ranges::copy_if(symbols, std::back_inserter(thread_locals), [](const LinkSymbol& each) {
    return each.kind == LinkSymbol::Kind::kThreadLocal;
  });
  variables = only_data(std::move(symbols));
}

MemoryNames::MemoryNames(MemorySource& memory, const std::vector<Mapping>& mappings,
                         const Function& function)
    : memory_(memory), function_(function) {
  for (const Mapping& mapping : mappings) {
    if (const auto loaded = memory.object_at(mapping.range.start)) objects_.push_back(*loaded);
  }
}

MemoryNames::ObjectIndex& MemoryNames::index_of(const Object& object) {
  std::unique_ptr<ObjectIndex>& index = indexes_[&object];
  if (!index) index = std::make_unique<ObjectIndex>(object);
  return *index;
}

void MemoryNames::add_pointee(const Signature& types, TypeId pointer, uint64_t value,
                              const std::string& name) {
  const Type& type = types.type(pointer);
  if (type.kind != TypeKind::kPointer && type.kind != TypeKind::kReference) return;
  const Address start(value);
  const bool is_known = std::ranges::any_of(regions_, [&](const TypedRegion& each) {
    return each.range.start == start && each.type == type.target;
  });
  if (is_known || regions_.size() == kMostRegions || !effects_->byte_at(start)) return;
  regions_.push_back({{start, start + std::max<uint64_t>(types.type(type.target).size, 1)},
                      &types,
                      type.target,
                      name,
                      type.kind == TypeKind::kPointer});
}

void MemoryNames::add_pointees(const TypedRegion& owner, TypeId id, Address value,
                               const std::string& name) {
  const Signature& types = *owner.types;
  const Type& type = types.type(id);
  const uint64_t element_size = types.type(type.target).size;
  const auto word_at = [&](uint64_t offset) {
    return effects_->word_at(value + offset).value_or(0);
  };
  if (type.kind == TypeKind::kSequence && regions_.size() < kMostRegions && element_size > 0) {
    const auto& [data_offset, count_offset, end_offset] = type.sequence;
    const Address start(word_at(data_offset));
    const uint64_t count = count_offset ? word_at(*count_offset) : type.count;
    const Address end = end_offset ? Address(word_at(*end_offset)) : start + count * element_size;
    regions_.push_back({{start, end}, &types, type.target, name + "[]"});
  }
  add_pointee(types, id, word_at(0), name);
  if (type.kind == TypeKind::kArray) {
    for (uint64_t index = 0; index < std::min(type.count, kMostElementsFollowed); ++index)
      add_pointees(owner, type.target, value + index * element_size, name + "[]");
  }
  const char* separator = name == owner.name && owner.is_pointee ? "->" : ".";
  for (const Member& member : type.members) {
    add_pointees(owner, member.type, value + member.offset(),
                 member.name.empty() ? name : name + separator + member.name);
  }
}

void MemoryNames::begin_call(const Call& call, const CallEffects& effects) {
  effects_ = &effects;
  tls_base_ = call.thread.tls_base;
  regions_.clear();
  if (!function_.signature) return;
  const Signature& types = *function_.signature;
  const auto add_root = [&](const Parameter& parameter, uint64_t value, const std::string& name) {
    if (!parameter.is_indirect) return add_pointee(types, parameter.type, value, name);
    const Address start(value);
    regions_.push_back(
        {{start, start + types.type(parameter.type).size}, &types, parameter.type, name});
  };
  for (const Parameter& parameter : types.parameters) {
    if (parameter.pieces.empty() || parameter.name.empty()) continue;
    const Piece& piece = parameter.pieces.front();
    if (piece.place == Place::kRegister)
      add_root(parameter, call.registers.general.at(piece.where), parameter.name);
    if (piece.place == Place::kStack) {
      add_root(parameter, effects.word_at(call.registers.stack_pointer() + piece.where).value_or(0),
               parameter.name);
    }
  }
  add_root(types.result, effects.output.rax, "return");
  // The list grows as it is gone through.
  for (size_t next = 0; next < regions_.size(); ++next) {  // NOLINT(modernize-loop-convert)
    const TypedRegion region = regions_[next];
    const uint64_t size = std::max<uint64_t>(types.type(region.type).size, 1);
    for (uint64_t index = 0; index < std::min(region.range.size() / size, kMostElementsFollowed);
         ++index)
      add_pointees(region, region.type, region.range.start + index * size, region.name);
  }
}

std::optional<MemoryNames::TypedRegion> MemoryNames::variable_at(Address byte) {
  for (const LoadedFile& loaded : objects_) {
    ObjectIndex& index = index_of(*loaded.object);
    if (const LinkSymbol* symbol = symbol_holding(index.variables, byte.value() - loaded.bias)) {
      const Address start(symbol->address + loaded.bias);
      const auto [known, is_new] = index.variable_types.try_emplace(symbol);
      Signature& types = known->second;
      if (const Die variable = is_new ? index.debug_info.variable_at(symbol->address) : Die())
        types.result.type = TypeReader(index.debug_info, types).read(variable.type());
      return TypedRegion{
          {start, start + symbol->size}, &types, types.result.type, variable_name(symbol->name)};
    }
    const Address block(tls_base_ - thread_block_offset(*loaded.file));
    const LinkSymbol* symbol =
        byte.value() < tls_base_ ? symbol_holding(index.thread_locals, byte - block) : nullptr;
    if (symbol != nullptr) {
      return TypedRegion{{block + symbol->address, block + symbol->address + symbol->size},
                         &index.variable_types[symbol],
                         Signature::kVoid,
                         variable_name(symbol->name)};
    }
  }
  return std::nullopt;
}

MemoryName MemoryNames::name_within(const TypedRegion& region, Address byte) {
  const Signature& types = *region.types;
  const uint64_t size = types.type(region.type).size;
  const uint64_t offset = size == 0 ? 0 : (byte - region.range.start) % size;
  const ValuePart part = part_at(types, region.type, offset);
  const Type& type = types.type(part.type);
  MemoryName name{region.name + part.path};
  if (region.is_pointee) {
    name.name = part.path.starts_with('.') ? region.name + "->" + part.path.substr(1)
                                           : "*" + region.name + part.path;
  }
  if (type.size > 0 && type.size <= kWord && type.kind != TypeKind::kStruct) {
    const Address start = byte - offset + part.offset;
    name.range = {start, start + type.size};
    name.is_float = type.kind == TypeKind::kFloat;
    name.is_signed = type.kind == TypeKind::kSigned;
  }
  name.is_padding = is_padding(types, region.type, offset);
  return name;
}

std::string MemoryNames::name_by_store(Address byte) {
  const CallEffects::Store* store = effects_->store_to(byte);
  if (store == nullptr) return "";
  const auto [known, is_new] = names_by_store_.try_emplace(store->instruction);
  std::string& name = known->second;
  if (const auto code = is_new ? memory_.object_at(store->instruction) : std::nullopt) {
    CodeOrigins& origins = index_of(*code->object).origins;
    const uint64_t instruction = store->instruction.value() - code->bias;
    name = origins.variable_behind(instruction, store->operand);
    if (name.empty()) name = origins.frames_at(instruction).front().function + "()";
  }
  return name;
}

std::string MemoryNames::source_of(Address byte) {
  const CallEffects::Store* store = effects_->store_to(byte);
  const auto code = store != nullptr ? memory_.object_at(store->instruction) : std::nullopt;
  if (!code) return "";
  CodeOrigins& origins = index_of(*code->object).origins;
  return origins.frames_at(store->instruction.value() - code->bias).front().position();
}

MemoryName MemoryNames::name_of(Address byte) {
  auto region = variable_at(byte);
  const auto reached = std::ranges::find_if(
      regions_, [&](const TypedRegion& each) { return each.range.contains(byte); });
  if (reached != regions_.end() && (!region || region->type == Signature::kVoid)) region = *reached;
  MemoryName name;
  if (region) {
    name = name_within(*region, byte);
  } else if (const NewBlock* block = effects_->block_holding(byte);
             block != nullptr && !block->variable.empty()) {
    name.name = variable_name(block->variable);
  } else {
    name.name = name_by_store(byte);
  }
  if (name.range.empty()) {
    const Address word(byte.value() / kWord * kWord);
    name.range = {word, word + kWord};
  }
  return name;
}

}  // namespace microflow
