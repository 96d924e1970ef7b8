// Tells the code and types that users write from those of the language's libraries.
#pragma once

#include <string_view>

namespace microflow {

// Whether the object is the C or C++ runtime, or an allocator.
bool is_runtime_file(std::string_view path);
// Whether the qualified name of a function or type is in the standard library, or is a PLT entry.
bool is_runtime_name(std::string_view name);
// Whether the source file is a system header, or comes with Rust or from one of its registries.
bool is_library_source(std::string_view path);

}  // namespace microflow
