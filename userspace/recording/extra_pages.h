// The pages that `record --widen` keeps with a call although the call did not touch them.
// Recording::pages() leaves them out, so only code that asks here is affected by them.
#pragma once

#include <optional>

#include "recording/recording.h"

namespace microflow {

// Marks such a page in Page::protection, on its way into a recording and in the file.
inline constexpr int kExtraPage = 0x100;

inline bool is_extra(const Page& page) { return (page.protection & kExtraPage) != 0; }

class ExtraPages {
 public:
  explicit ExtraPages(Recording& recording) : database_(recording.database()) {}

  // Without the mark.
  std::optional<Page> page_at(const Call& call, Address page);

 private:
  Database& database_;
  PageLoader loader_;
};

}  // namespace microflow
