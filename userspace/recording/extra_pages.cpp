#include "recording/extra_pages.h"

namespace microflow {

std::optional<Page> ExtraPages::page_at(const Call& call, Address page) {
  std::optional<RowId> id;
  if (Rows row = database_.query("SELECT id FROM pages CROSS JOIN call_pages ON page = id "
                                 "WHERE space = ? AND address = ? AND call = ? AND protection & ?",
                                 call.space, page.value(), call.id, kExtraPage);
      row.next()) {
    id = row.integer();
  }
  if (!id) return std::nullopt;
  Page found = loader_.load(database_, *id);
  found.protection &= ~kExtraPage;
  return found;
}

}  // namespace microflow
