// Captured pages. Calls share equal versions of a page, and a later version is stored as its
// difference from the first, since hot pages change by a few bytes from call to call.
#pragma once

#include <map>
#include <vector>

#include "model/model.h"
#include "recording/database.h"

namespace microflow {

struct StoredPage {
  RowId id = 0;
  bool is_new = false;
};

StoredPage store_page(Database& database, RowId space, const Page& page);

// These two are for a call's pages that have absent lines. The first returns how many there are.
uint64_t store_partial_pages(Database& database, RowId call, const std::vector<Page>& pages);
std::vector<Page> load_partial_pages(Database& database, RowId call);

// Deletes the versions that no call needs, and returns how many are left.
uint64_t delete_unused_pages(Database& database);

// Reads each version once.
class PageLoader {
 public:
  const Page& load(Database& database, RowId id) { return load(database, id, true); }

 private:
  const Page& load(Database& database, RowId id, bool may_have_base);

  std::map<RowId, Page> loaded_;
};

}  // namespace microflow
