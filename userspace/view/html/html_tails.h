#pragma once

#include "recording/summary.h"
#include "view/html_markup.h"

namespace microflow {

// Where the slow calls' time went, together and one by one. Nothing without --tail.
Html tails_card(const FunctionSummary& summary);

const char* hue_of(Cause cause);

}  // namespace microflow
