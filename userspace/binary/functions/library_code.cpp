#include "binary/functions/library_code.h"

#include "base/text.h"

namespace microflow {

bool is_runtime_file(std::string_view path) {
  return starts_with_any(
      base_name(path), {"libc.so", "libc-2", "libm.so", "libm-2", "libpthread", "ld-", "librt",
                        "libstdc++", "libc++", "libgcc_s", "libjemalloc", "libtcmalloc", "[vdso"});
}

bool is_runtime_name(std::string_view name) {
  return name.ends_with("@plt") ||
         starts_with_any(name,
                         {"std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::", "<core::",
                          "<alloc::", "<std::", "operator new", "operator delete"});
}

bool is_library_source(std::string_view path) {
  const auto has = [&](std::string_view part) { return path.find(part) != path.npos; };
  return starts_with_any(path, {"/usr/include/", "/usr/local/include/", "/usr/lib/", "/rustc/",
                                "/rust/deps/"}) ||
         has("/include/c++/") || has("/.cargo/registry/") || has("/lib/rustlib/") ||
         has("/usr/src/rustc-");
}

}  // namespace microflow
