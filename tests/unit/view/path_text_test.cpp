#include "view/text/path_text.h"

#include "../property.h"

namespace microflow {
namespace {

TEST(PathText, NamesStayText) {
  const CallPath path{PathSource::kPt, 0.9999, "\x1b[2J", {{0, "\x1b[2J", 0, 10}}};
  EXPECT_EQ(path_text(path).find('\x1b'), std::string::npos);
  EXPECT_NE(path_text(path).find("99.9%"), std::string::npos);
}

}  // namespace
}  // namespace microflow
