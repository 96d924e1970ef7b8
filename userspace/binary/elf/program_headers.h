// What an ELF file tells the kernel and the dynamic linker about starting it.
#pragma once

#include <cstdint>
#include <optional>

#include "binary/elf/object.h"

namespace microflow {

uint64_t entry_point_of(const ElfFile& file);

// Returns the address of the dynamic section, or nullopt for a static, non-PIE program.
std::optional<uint64_t> dynamic_section_of(const ElfFile& file);

// The address of DT_DEBUG's value, where the dynamic linker leaves a pointer to its list of loaded
// objects. Only executables have one.
std::optional<uint64_t> debug_pointer_of(const ElfFile& file);

// If the object is a dynamic linker, returns the address of _dl_debug_state(), which it calls
// whenever its list of loaded objects changes.
std::optional<uint64_t> linker_notifier_of(const Object& object);

}  // namespace microflow
