/*
 * The tarball's bin/perf-microflow. It is linked statically, and starts the real program with the
 * tarball's own dynamic linker and libraries, so the host's C library may be older, or absent.
 *
 * The real program cannot name that linker itself: the kernel takes the linker's path as it is,
 * and the tarball may be unpacked anywhere. Nothing is put in the environment, which a command
 * that `record` launches would inherit.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int fail(const char* action, const char* path) {
  fprintf(stderr, "perf microflow: cannot %s %s: %s\n", action, path, strerror(errno));
  return 2;
}

int main(int argc, char** argv) {
  char directory[PATH_MAX] = "";
  if (readlink("/proc/self/exe", directory, sizeof directory - 1) < 0)
    return fail("read", "/proc/self/exe");
  char* name = strrchr(directory, '/');
  if (name != NULL) *name = '\0';

  /* The linker has the program's name, because that is what ps will show. */
  char linker[PATH_MAX + 64];
  char program[PATH_MAX + 64];
  snprintf(linker, sizeof linker, "%s/../lib/perf-microflow", directory);
  snprintf(program, sizeof program, "%s/../lib/perf-microflow.bin", directory);

  enum { kAdded = 3 };
  char* words[kAdded + argc + 2];
  char** next = words;
  *next++ = linker;
  *next++ = "--library-path";
  *next++ = "$ORIGIN";
  *next++ = program;
  for (int index = 1; index < argc; ++index) *next++ = argv[index];
  *next = NULL;
  execv(linker, words);
  return fail("run", linker);
}
