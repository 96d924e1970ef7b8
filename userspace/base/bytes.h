// Types for raw bytes, common sizes, and a bounds-checked way to read a value from bytes.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace microflow {

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;

inline constexpr uint64_t kPageSize = 4096;
inline constexpr uint64_t kLineSize = 64;  // the size of a cache line
inline constexpr uint64_t kWord = 8;
using PageBytes = std::array<uint8_t, kPageSize>;

template <typename T>
requires std::is_trivially_copyable_v<T> ByteView bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof(T)};
}

inline std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The T at `offset`, or nothing if it does not lie wholly inside `bytes`.
template <typename T>
requires std::is_trivially_copyable_v<T> std::optional<T> load(ByteView bytes,
                                                               uint64_t offset = 0) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

}  // namespace microflow
