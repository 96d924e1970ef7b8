// Lets the recorder's runners fetch the target's pages themselves. That takes about a quarter of
// the time of asking the parent, for which a held thread would have to wait.
//
// Such a runner has one mapping over all of its free addresses, registered with userfaultfd so that
// a missing or write-protected page raises SIGBUS. Filling a page of it is three times quicker than
// mmap().
#pragma once

#include <cstdint>

#include "runner/protocol.h"

namespace microflow::runner {

// Returns the userfaultfd descriptor, or -1. Without one, the functions below return false, and the
// parent serves every fault.
int prepare_to_fetch_pages();

// Fills the page that has this address from the target's memory, or lifts its write protection, and
// notes that in Shared::fetched. False if that list is full, or if the page is not resident in the
// target.
bool fetch_page(uint64_t address, Fetching how, bool is_write, bool is_present);

// These stand in for mmap() and munmap().
bool add_blank_page(uint64_t page);
bool discard_pages(uint64_t start, uint64_t size);

}  // namespace microflow::runner
