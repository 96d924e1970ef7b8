// A plugin for `perf script --itrace=be`. Its argument names a file with lines of THREAD FROM TO,
// each a range of time on one thread. It prints the branches in those ranges for pt_decoder.cpp, as
// tab-separated fields with numbers in hexadecimal:
//
//   R symbol start object origin build-id     a routine; they are numbered from 0
//   B thread time kind from routine to routine
//   T branches first-time last-time           at the end, for the whole trace
//
// It shares perf's stdout, so that perf's own lines about decoder errors appear in the right order.
#include <inttypes.h>
#include <perf/perf_dlfilter.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct perf_dlfilter_fns perf_dlfilter_fns;

struct stretch {
  int thread;
  uint64_t from;
  uint64_t to;
};

// `object` is compared as a pointer, because perf keeps each object's name at one address.
struct routine {
  struct {
    const char* object;
    uint64_t origin;
    uint64_t start;
  } key;
  uint64_t number;
};

static struct stretch* stretches;
static size_t stretch_count;
static void* routines;
static uint64_t routine_count;
static uint64_t branch_count;
static uint64_t first_time;
static uint64_t last_time;

// The ranges of one thread never overlap, so overlapping ranges compare equal. That lets bsearch()
// find the range that contains a time.
static int compare_stretches(const void* first, const void* second) {
  const struct stretch* a = first;
  const struct stretch* b = second;
  if (a->thread != b->thread) return a->thread < b->thread ? -1 : 1;
  return a->to < b->from ? -1 : a->from > b->to;
}

static int compare_routines(const void* a, const void* b) {
  return memcmp(a, b, sizeof((struct routine*)a)->key);
}

static void* or_exit(void* memory) {
  if (memory != NULL) return memory;
  fputs("out of memory\n", stderr);
  exit(1);
}

static void print_field(const char* text) {
  putchar('\t');
  for (; text != NULL && *text != 0; ++text) putchar(*text == '\t' || *text == '\n' ? '?' : *text);
}

static uint64_t routine_at(uint64_t address, const struct perf_dlfilter_al* place) {
  static const struct perf_dlfilter_al kNowhere;
  if (place == NULL || place->dso == NULL) place = &kNowhere;
  const struct routine wanted = {{place->dso, place->dso != NULL ? address - place->addr : 0,
                                  place->sym != NULL ? address - place->symoff : 0},
                                 routine_count};
  struct routine** known = tfind(&wanted, &routines, compare_routines);
  if (known != NULL) return (*known)->number;

  struct routine* added = or_exit(malloc(sizeof *added));
  *added = wanted;
  or_exit(tsearch(added, &routines, compare_routines));
  putchar('R');
  print_field(place->sym);
  printf("\t%" PRIx64, wanted.key.start);
  print_field(place->dso);
  printf("\t%" PRIx64 "\t", wanted.key.origin);
  for (uint32_t i = 0; i < place->buildid_size; ++i) printf("%02x", place->buildid[i]);
  putchar('\n');
  return routine_count++;
}

static void print_branch(const struct perf_dlfilter_sample* sample, char kind, void* context) {
  const uint64_t from = routine_at(sample->ip, perf_dlfilter_fns.resolve_ip(context));
  const uint64_t to = routine_at(sample->addr, perf_dlfilter_fns.resolve_addr(context));
  printf("B\t%x\t%llx\t%c\t%llx\t%" PRIx64 "\t%llx\t%" PRIx64 "\n", (unsigned)sample->tid,
         sample->time, kind, sample->ip, from, sample->addr, to);
}

static char kind_of(uint32_t flags) {
  if (flags & PERF_DLFILTER_FLAG_TRACE_BEGIN) return 'b';
  if (flags & PERF_DLFILTER_FLAG_TRACE_END) return 'e';
  if (flags & PERF_DLFILTER_FLAG_CALL) return 'c';
  return flags & PERF_DLFILTER_FLAG_RETURN ? 'r' : 'j';
}

const char* filter_description(const char** long_description) {
  *long_description = NULL;
  return "Prints the branches around slow calls, for perf microflow";
}

int start(void** data, void* context) {
  (void)data;
  int count = 0;
  char** arguments = perf_dlfilter_fns.args(context, &count);
  FILE* list = count == 1 ? fopen(arguments[0], "re") : NULL;
  if (list == NULL) return -1;
  for (struct stretch next;
       fscanf(list, "%d %" SCNu64 " %" SCNu64, &next.thread, &next.from, &next.to) == 3;) {
    stretches = or_exit(reallocarray(stretches, stretch_count + 1, sizeof next));
    stretches[stretch_count++] = next;
  }
  fclose(list);
  if (stretch_count > 0) qsort(stretches, stretch_count, sizeof *stretches, compare_stretches);
  return 0;
}

// Returns 1, so that perf prints nothing itself.
int filter_event_early(void* data, const struct perf_dlfilter_sample* sample, void* context) {
  (void)data;
  if (!(sample->flags & PERF_DLFILTER_FLAG_BRANCH)) return 1;
  if (branch_count++ == 0 || sample->time < first_time) first_time = sample->time;
  if (sample->time > last_time) last_time = sample->time;
  const struct stretch now = {sample->tid, sample->time, sample->time};
  if (stretch_count > 0 && bsearch(&now, stretches, stretch_count, sizeof now, compare_stretches)) {
    print_branch(sample, kind_of(sample->flags), context);
  }
  return 1;
}

int stop(void* data, void* context) {
  (void)data;
  (void)context;
  printf("T\t%" PRIx64 "\t%" PRIx64 "\t%" PRIx64 "\n", branch_count, first_time, last_time);
  return fflush(stdout);
}
