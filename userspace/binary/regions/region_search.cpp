#include "binary/regions/region_search.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/functions/code_origin.h"
#include "binary/regions/markers.h"

namespace microflow {
namespace {

enum class PlaceKind : uint8_t { kNone, kAddress, kMarker, kLine };

PlaceKind kind_of_place(std::string_view text) {
  const auto is_identifier = [](std::string_view word) {
    const auto is_letter = [](unsigned char each) { return std::isalnum(each) || each == '_'; };
    return !word.empty() && !parse_unsigned(word.substr(0, 1)) &&
           std::ranges::all_of(word, is_letter);
  };
  if (text.starts_with("0x") && parse_unsigned(text.substr(2), 16)) return PlaceKind::kAddress;
  if (is_identifier(text) || (text.starts_with("usdt:") && split(text, ':').size() == 3))
    return PlaceKind::kMarker;
  const size_t colon = text.rfind(':');
  return colon != std::string::npos && colon > 0 && parse_unsigned(text.substr(colon + 1))
             ? PlaceKind::kLine
             : PlaceKind::kNone;
}

// Every copy of the place that `text` names.
std::vector<Marker> find_places(const Object& object, const std::string& text) {
  const PlaceKind kind = kind_of_place(text);
  std::vector<Marker> places;
  if (kind == PlaceKind::kAddress) {
    const uint64_t address = parse_unsigned(text.substr(2), 16).value();
    if (object.range_holding(address)) places.push_back({text, address});
  } else if (kind == PlaceKind::kMarker) {
    places = markers_of(object.file());
    std::erase_if(places, [&](const Marker& marker) { return marker.name != text; });
  } else {
    const size_t colon = text.rfind(':');
    const int line = std::min<uint64_t>(parse_unsigned(text.substr(colon + 1)).value(), INT32_MAX);
    auto statements = DebugInfo(object).statements(text.substr(0, colon));
    for (const uint64_t address : statements[line]) places.push_back({text, address, line});
  }
  return places;
}

[[noreturn]] void fail_unknown_line(const Object& object, const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string file = text.substr(0, colon);
  const auto lines = DebugInfo(object).statements(file);
  if (lines.empty()) {
    fail_with_hint(fmt::format("{} has no code from a file {}", object.file().path(), file),
                   object.dwarf_file().has_dwarf()
                       ? "If it is in a library that is loaded later, name that with -x."
                       : "Lines need debug information: build with -g, or use --debug-dir.");
  }
  const auto after = lines.lower_bound(
      std::min<uint64_t>(parse_unsigned(text.substr(colon + 1)).value(), INT32_MAX));
  std::vector<std::string> near;
  if (after != lines.begin()) near.push_back(std::to_string(std::prev(after)->first));
  if (after != lines.end()) near.push_back(std::to_string(after->first));
  fail_with_hint(fmt::format("no statement begins at {}", text),
                 fmt::format("The nearest lines with code: {}.", join(near, " and ")));
}

[[noreturn]] void fail_unknown_place(const Object& object, const std::string& text) {
  constexpr size_t kMostListed = 8;
  const std::string& path = object.file().path();
  if (kind_of_place(text) == PlaceKind::kLine) fail_unknown_line(object, text);
  if (kind_of_place(text) == PlaceKind::kAddress) {
    fail_with_hint(fmt::format("{} is in no function of {}", text, path),
                   "Give the address as objdump shows it, not as it is in the running process.");
  }
  std::set<std::pair<size_t, std::string>> ranked;
  for (const Marker& marker : markers_of(object.file()))
    ranked.emplace(edit_distance(marker.name, text), marker.name);
  std::vector<std::string> names;
  for (const auto& [distance, name] : ranked) {
    if (names.size() < kMostListed) names.push_back(name);
  }
  fail_with_hint(fmt::format("no label or USDT marker '{}' in {}", text, path),
                 names.empty() ? "It has none. microflow_label.h defines MICROFLOW_LABEL(name)."
                               : fmt::format("The nearest names: {}.", join(names, ", ")));
}

// The regions in one function.
class RegionBuilder {
 public:
  using Node = FlowGraph::Node;
  using Nodes = FlowGraph::Nodes;
  using NodeSet = FlowGraph::NodeSet;

  RegionBuilder(std::shared_ptr<const FlowGraph> graph, const std::vector<Marker>& from,
                const std::vector<Marker>& to)
      : shared_graph_(std::move(graph)), graph_(*shared_graph_), is_stop_(graph_.size()) {
    for (const Node node : ends_ = nodes_of(to)) is_stop_[node] = true;
    // A line may have several statements, and the first one that runs is its start.
    for (const Node start : nodes_of(from)) {
      if (!is_stop_[start] && !covered_[start]) add(start);
    }
  }

  const std::vector<RegionExtent>& extents() const { return extents_; }
  bool is_covered(Node node) const { return covered_[node]; }

 private:
  Nodes nodes_of(const std::vector<Marker>& places) const {
    NodeSet nodes(graph_.size());
    for (const Marker& place : places) {
      if (const auto node = graph_.node_at(place.address)) nodes[*node] = true;
    }
    return members_of(nodes);
  }

  void add(Node start) {
    const NodeSet reached =
        graph_.reached_from({start}, [&](Node, Node to) { return !is_stop_[to]; });
    // Going round to the start begins a new pass, unless the whole of that loop is in the region.
    const Nodes loop = loop_at(graph_, start);
    const bool has_own_loop =
        !loop.empty() && std::ranges::all_of(loop, [&](Node node) { return reached[node]; });
    const NodeSet useful = graph_.leading_to(
        ends_, [&](Node from, Node to) { return reached[from] && (to != start || has_own_loop); });
    if (!useful[start]) return;
    RegionExtent extent{shared_graph_, has_own_loop ? start_before_loop(graph_, start) : start};
    for (const Node node : members_of(useful)) {
      if (!reached[node]) continue;
      covered_[node] = true;
      for (const Node next : graph_.successors(node)) {
        if (next == start || (useful[next] && reached[next]) || extent.stops_at(next)) continue;
        if (useful[next] || goes_on(next))
          (useful[next] ? extent.ends : extent.escapes).push_back(next);
      }
    }
    is_stop_[start] = true;
    extents_.push_back(std::move(extent));
  }

  // A path that can only abort or throw needs no probe.
  bool goes_on(Node from) const {
    const NodeSet later = graph_.reached_from({from}, [](Node, Node) { return true; });
    return std::ranges::any_of(members_of(later),
                               [&](Node node) { return node < from || graph_.leaves(node); });
  }

  std::shared_ptr<const FlowGraph> shared_graph_;
  const FlowGraph& graph_;
  Nodes ends_;
  NodeSet is_stop_;  // the ends, and the starts of earlier regions
  NodeSet covered_ = NodeSet(graph_.size());
  std::vector<RegionExtent> extents_;
};

// The source lines between a region's ends.
struct LineSpan {
  std::string file;
  int first = 0;
  int end = 0;
  // A marker's own line has only what sets up its arguments, which may lie on either side.
  bool begins_at_marker = false;

  bool has(const std::vector<SourceFrame>& frames, bool is_outside = false) const {
    const int from = first + (is_outside && begins_at_marker ? 1 : 0);
    return std::ranges::any_of(frames, [&](const SourceFrame& frame) {
      return frame.file == file && frame.line >= from && frame.line < end;
    });
  }
};

// A marker does not name its file, so this takes the one that has the most of the region's code.
std::optional<LineSpan> span_of(CodeOrigins& origins, const RegionExtent& extent, Marker from,
                                Marker to) {
  for (Marker* place : {&from, &to}) {
    if (place->name.starts_with("usdt:"))
      place->line = origins.frames_at(place->address).back().line;
  }
  if (from.line == 0 || to.line <= from.line) return std::nullopt;
  std::map<std::string, size_t> counts;
  for (const FlowGraph::Node node : members_of(extent.body())) {
    for (const SourceFrame& frame : origins.frames_at(extent.graph->at(node).address))
      counts[frame.file] += frame.line >= from.line && frame.line < to.line ? 1 : 0;
  }
  counts.erase("");
  if (counts.empty()) return std::nullopt;
  const auto most =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; });
  return LineSpan{most->first, from.line, to.line, kind_of_place(from.name) == PlaceKind::kMarker};
}

std::optional<std::string> moved_work_note(CodeOrigins& origins, const RegionBuilder& builder,
                                           const RegionExtent& extent, const LineSpan& span) {
  const FlowGraph& graph = *extent.graph;
  const FlowGraph::NodeSet body = extent.body();
  // What follows an escape is outside on purpose.
  const FlowGraph::NodeSet escaped = graph.reached_from(
      extent.escapes, [&](FlowGraph::Node from, FlowGraph::Node to) { return from < to; });
  size_t moved_in = 0;
  size_t moved_out = 0;
  for (FlowGraph::Node node = 0; node < graph.size(); ++node) {
    const Instruction& instruction = graph.at(node);
    const std::vector<SourceFrame> frames = origins.frames_at(instruction.address);
    if (instruction.is_padding || instruction.flow == Flow::kJump || frames.back().line == 0)
      continue;
    if (body[node] && !span.has(frames)) ++moved_in;
    if (!body[node] && !builder.is_covered(node) && !escaped[node] && span.has(frames, true))
      ++moved_out;
  }
  if (moved_in + moved_out == 0) return std::nullopt;
  return fmt::format(
      "The compiler has moved work across its ends: it leaves out {} of lines {} to {}, and "
      "includes {} of other lines.",
      count_of(moved_out, "instruction"), span.first, span.end - 1, moved_in);
}

std::vector<FoundFunction> regions_between(const std::shared_ptr<const Object>& object,
                                           const std::vector<Marker>& from,
                                           const std::vector<Marker>& to) {
  CodeOrigins origins(*object);
  std::vector<FoundFunction> regions;
  std::set<uint64_t> hosts;
  for (const Marker& place : from) {
    if (hosts.contains(object->range_holding(place.address).value_or(CodeRange()).start)) continue;
    const auto graph = std::make_shared<const FlowGraph>(*object, place.address);
    for (const CodeRange range : graph->ranges()) hosts.insert(range.start);
    const RegionBuilder builder(graph, from, to);
    for (const RegionExtent& extent : builder.extents()) {
      FoundFunction& region =
          regions.emplace_back(FoundFunction{.object = object, .extent = extent});
      region.symbol.address = graph->at(extent.start).address;
      region.name = origins.frames_at(graph->ranges().front().start).front().function;
      const auto span = span_of(origins, extent, place, to.front());
      if (auto note = span ? moved_work_note(origins, builder, extent, *span) : std::nullopt)
        region.notes.push_back(std::move(*note));
    }
  }
  return regions;
}

[[noreturn]] void fail_unconnected(const Object& object, const std::vector<Marker>& from,
                                   const std::vector<Marker>& to) {
  const auto graph = FlowGraph(object, from.front().address);
  CodeOrigins origins(object);
  for (const Marker& place : {from.front(), to.front()}) {
    if (!FlowGraph(object, place.address).node_at(place.address)) {
      fail("{} is inside an instruction, or in code that only an exception leads to", place.name);
    }
  }
  if (std::ranges::count(to, from.front().address, &Marker::address) > 0)
    fail("no instruction lies between {} and {}", from.front().name, to.front().name);
  const auto is_in_graph = [&](const Marker& each) {
    return graph.node_at(each.address).has_value();
  };
  if (std::ranges::any_of(to, is_in_graph))
    fail("no path leads from {} to {}", from.front().name, to.front().name);
  fail("both ends must be in one function, but {} is in {} and {} is in {}", from.front().name,
       origins.frames_at(from.front().address).front().function, to.front().name,
       origins.frames_at(to.front().address).front().function);
}

}  // namespace

std::optional<RegionName> parse_region_name(const std::string& text) {
  // A path may have two dots of its own.
  for (size_t dots = text.find(".."); dots != std::string::npos; dots = text.find("..", dots + 1)) {
    RegionName name{text.substr(0, dots), text.substr(dots + 2)};
    const PlaceKind kind = kind_of_place(name.from);
    if (kind == PlaceKind::kLine && parse_unsigned(name.to))
      name.to.insert(0, name.from.substr(0, name.from.rfind(':') + 1));
    if (kind != PlaceKind::kNone && kind_of_place(name.to) != PlaceKind::kNone) return name;
  }
  return std::nullopt;
}

bool has_region(const Object& object, const RegionName& name) {
  return !find_places(object, name.from).empty();
}

std::vector<FoundFunction> find_regions(const Objects& objects, const RegionName& name) {
  for (const auto& object : objects) {
    const std::vector<Marker> from = find_places(*object, name.from);
    if (from.empty() && kind_of_place(name.from) == PlaceKind::kAddress) break;
    if (from.empty()) continue;
    const std::vector<Marker> to = find_places(*object, name.to);
    if (to.empty()) fail_unknown_place(*object, name.to);
    std::vector<FoundFunction> regions = regions_between(object, from, to);
    if (regions.empty()) fail_unconnected(*object, from, to);
    return regions;
  }
  fail_unknown_place(*objects.front(), name.from);
}

}  // namespace microflow
