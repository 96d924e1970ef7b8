/* SPDX-License-Identifier: MIT */
/*
 * Names places in C or C++ code, so that `perf microflow record -e FROM..TO` can time what lies
 * between two of them:
 *
 *   MICROFLOW_LABEL(parsed);
 *   apply(book, order);
 *   MICROFLOW_LABEL(applied);
 *
 * A label is no instruction, and takes no memory at run time: it is an entry in a section of the
 * file, which `strip` keeps. Nor is it a barrier, so the compiler may move work across it. With
 * debug information, `record` says when it has.
 */
#ifndef MICROFLOW_LABEL_H
#define MICROFLOW_LABEL_H

#if defined(__x86_64__) && defined(__ELF__) && defined(__GNUC__)

#define MICROFLOW_LABEL(name) MICROFLOW_LABEL_AT_(#name, __LINE__)
#define MICROFLOW_LABEL_AT_(name, line) MICROFLOW_LABEL_TEXT_(name, line)
/*
 * `__inline` keeps these lines from counting against a function's chance of being inlined. The flag
 * "?" lets the linker drop the entry along with an unused copy of an inline function.
 */
#define MICROFLOW_LABEL_TEXT_(name, line)                  \
  __asm__ __volatile__ __inline(                           \
      ".Lmicroflow%=:\n"                                   \
      ".pushsection .microflow.labels, \"?\", @progbits\n" \
      ".quad .Lmicroflow%=\n"                              \
      ".long " #line                                       \
      "\n"                                                 \
      ".asciz \"" name                                     \
      "\"\n"                                               \
      ".popsection"                                        \
      :)

#else
#define MICROFLOW_LABEL(name) ((void)0)
#endif

#endif
