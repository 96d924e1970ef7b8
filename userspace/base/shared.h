#pragma once

#include <atomic>

namespace microflow {

// Atomic access to a field that a BPF program or another process uses at the same time.
template <typename T>
std::atomic_ref<T> shared(T& field) {
  return std::atomic_ref<T>(field);
}

}  // namespace microflow
