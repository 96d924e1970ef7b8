// The section of a page that shows slow calls.
#pragma once

#include "model/summary.h"
#include "view/html/html_markup.h"

namespace microflow {

// Shows where the slow calls' time went, in total and for each call. Returns empty markup if the
// recording was made without --tail.
Html tails_card(const FunctionSummary& summary);

const char* hue_of(Cause cause);

}  // namespace microflow
