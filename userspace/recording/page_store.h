// Captured pages. Calls share equal versions of a page, and a later version is stored as its
// difference from the first, since hot pages change by a few bytes from call to call.
#pragma once

#include <map>

#include "recording/database.h"
#include "recording/model.h"

namespace microflow {

struct StoredPage {
  RowId id = 0;
  bool is_new = false;
};

StoredPage store_page(Database& database, RowId space, const Page& page);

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
