#include "recording/merge/thinning.h"

#include "base/output_file.h"
#include "recording/format.h"
#include "recording/merge/table_copier.h"
#include "recording/recording.h"

namespace microflow {
namespace {

std::string condition_for_thinning(const std::string& table) {
  if (table == "histograms" || table == "split_histograms" || table == "profile_samples")
    return "FALSE";
  if (table == "calls") return "old.origin = 'tail'";
  if (table == "stack_times") return "old.call NOT NULL";
  if (table != "pages") return "";
  return "old.id IN (WITH used AS (SELECT page FROM source.call_pages JOIN source.tails USING "
         "(call)) SELECT page FROM used UNION SELECT base FROM source.pages WHERE id IN used)";
}

}  // namespace

void thin_recording(const std::string& path) {
  Recording recording(path);
  OutputFile file(path);
  {
    Database copy(file.fd(), path);
    create_schema(copy, kSmallDatabasePageSize);
    copy.execute("PRAGMA temp_store = MEMORY");
    copy_tables(recording.database(), copy, {.condition = condition_for_thinning});
    copy.execute("UPDATE runs SET is_thinned = 1");
  }
  file.sync();
  file.replace();
}

}  // namespace microflow
