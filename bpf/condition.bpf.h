/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Tests a call's entry state against a condition: that of --when, or one learned from slow calls.
 */
#pragma once

#include "maps.bpf.h"

/* Memory that cannot be read, as behind a null pointer, makes a term false. */
__noinline int holds_term(const struct hit* hit, const struct mf_action* action,
                          const struct mf_term* term) {
  if (!hit || !action || !term) return 0;
  __u64 value = entry_register(hit, action, term->source);
  for (__u32 i = 0; i < MF_MAX_LOADS && i < term->load_count; ++i) {
    const __u64 address = value + term->offsets[i];
    __u64 size = i + 1 < term->load_count ? sizeof value : term->size;
    barrier_var(size);
    value = 0;
    if (size > sizeof value || bpf_probe_read_user(&value, size, (void*)address) != 0) return 0;
  }
  const __u32 unused = 64 - term->bit_count;
  value = value >> (term->first_bit & 63) << (unused & 63);
  value = term->is_signed ? (__u64)((__s64)value >> (unused & 63)) : value >> (unused & 63);
  if (term->is_from_entry) value -= hit->ip - action->entry_distance;
  return (value - term->low <= term->span) != term->is_negated;
}

__noinline int holds_condition(const struct hit* hit, const struct mf_action* action,
                               const struct mf_condition* condition) {
  if (!condition) return 0;
  int holds = 1;
  for (__u32 i = 0; i < MF_MAX_TERMS && i < condition->term_count; ++i) {
    if (holds) holds = holds_term(hit, action, &condition->terms[i]);
    if (!condition->terms[i].ends_alternative) continue;
    if (holds) return 1;
    holds = 1;
  }
  return 0;
}
