// Embeds a file in the program at build time.
#pragma once

#include <cstdint>

#include "base/bytes.h"

// Defines a function `ByteView NAME()` that returns the contents of the file at `path`. The
// Makefile must list the file as a prerequisite of the object that embeds it.
#define MICROFLOW_EMBED(name, path)                                                     \
  asm(".pushsection .rodata\n.balign 16\n" #name "_start: .incbin \"" path "\"\n" #name \
      "_end:\n.popsection");                                                            \
  extern "C" const uint8_t name##_start[];                                              \
  extern "C" const uint8_t name##_end[];                                                \
  static microflow::ByteView name() { return {name##_start, name##_end}; }
