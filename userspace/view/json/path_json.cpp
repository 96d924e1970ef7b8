#include "view/json_document.h"
#include "view/text/path_text.h"

namespace microflow {

Json path_json(const CallPath& path) {
  Json json = {{"source", name_of(path.source)},
               {"unit", path.source == PathSource::kPt ? "ns" : "instructions"},
               {"coverage", path.coverage},
               {"parting", path.divergence},
               {"history", Json::array()},
               {"frames", Json::array()}};
  const size_t call = call_frame_of(path);
  for (size_t index = 0; const PathFrame& frame : path.frames) {
    json[index++ < call ? "history" : "frames"].push_back({{"depth", frame.depth},
                                                           {"name", frame.name},
                                                           {"start", frame.start},
                                                           {"end", frame.end},
                                                           {"gap", frame.is_gap}});
  }
  return json;
}

}  // namespace microflow
