#include "recording/explain_store.h"

#include <algorithm>

namespace microflow {
namespace {

std::optional<std::string> unless_empty(std::string text) {
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

void store_instruction(Database& database, RowId explanation, const ExplainedInstruction& each) {
  database.run("INSERT INTO mfir_instructions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               explanation, each.address.value(), each.label, each.text,
               each.frames.back().function, unless_empty(each.source()),
               unless_empty(each.variable), each.executions, each.cycles.computing,
               each.cycles.stalled, each.cycles.flushed, each.cycles.drained);
  for (int depth = 0; const SourceFrame& frame : each.frames) {
    database.run("INSERT INTO mfir_frames VALUES (?, ?, ?, ?, ?, nullif(?, 0))", explanation,
                 each.address.value(), depth++, frame.function, unless_empty(frame.file),
                 frame.line);
  }
}

void store_step(Database& database, RowId graph, const GraphStep& step,
                const ExplainResult& result) {
  const auto address_of = [&](CodeIndex index) {
    return result.instructions[index].address.value();
  };
  database.run(
      "INSERT INTO mfir_steps VALUES (?, ?, ?, nullif(?, 0), nullif(?, 0), nullif(?, 0), ?, ?, ?, "
      "?, ?, ?, ?)",
      graph, step.step, address_of(step.instruction), step.loop ? address_of(*step.loop) : 0,
      step.iteration, step.data_address.value_or(Address()).value(),
      join({step.events.begin(), step.events.end()}, " "), step.cycles.computing,
      step.cycles.stalled, step.cycles.flushed, step.cycles.drained, step.root_step,
      unless_empty(step.root_wait));
  for (int position = 0; const GraphEdge& edge : step.edges) {
    database.run("INSERT INTO mfir_edges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", graph,
                 step.step, position++, edge.stage, edge.cycle, edge.from_step, edge.from_stage,
                 edge.wait, edge.kind, edge.cycles, unless_empty(edge.resource), edge.culprit,
                 edge.is_critical);
  }
}

void store_graph(Database& database, RowId id, const CallGraph& graph,
                 const ExplainResult& result) {
  for (const GraphStep& step : graph.steps) store_step(database, id, step, result);
  for (const auto& [cycle, entries] : graph.occupancy) {
    for (size_t index = 0; index < entries.size(); ++index) {
      database.run("INSERT INTO mfir_occupancy VALUES (?, ?, ?, ?, ?)", id, cycle,
                   Occupancy::kNames.at(index), entries.at(index),
                   graph.capacity.entries.at(index));
    }
  }
  for (const WrongPathUse& use : graph.wrong_paths) {
    database.run("INSERT INTO mfir_wrong_paths VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", id,
                 use.branch, use.began, use.resolved, use.instructions, use.loads, use.stores,
                 use.lines, use.useful_lines, use.code_lines, use.page_walks,
                 use.overwritten_returns);
  }
}

constexpr std::array kExplanationViews = {
    StoredView{"explanations",
               "explanation_id INT, run_id INT, function_id INT, function TEXT, scenario TEXT, "
               "state TEXT, core TEXT, model_cycles REAL, measured_cycles REAL, ns_per_cycle REAL",
               "SELECT e.id, e.run, f.id, f.name, scenario, state, core, model_cycles, "
               "measured_cycles, ns_per_cycle "
               "FROM explanations AS e JOIN functions AS f ON f.id = e.function"},
    StoredView{"mfir_instructions",
               "explanation_id INT, address TEXT, label TEXT, text TEXT, function TEXT, "
               "source TEXT, variable TEXT, executions REAL, cycles REAL, computing REAL, "
               "stalled REAL, flushed REAL, drained REAL",
               "SELECT explanation, printf('0x%x', address), label, text, function, source, "
               "variable, executions, computing + stalled + flushed + drained, computing, stalled, "
               "flushed, drained FROM mfir_instructions"},
    StoredView{"mfir_frames",
               "explanation_id INT, address TEXT, depth INT, function TEXT, file TEXT, line INT",
               "SELECT explanation, printf('0x%x', address), depth, function, file, line "
               "FROM mfir_frames"},
    StoredView{"mfir_causes",
               "explanation_id INT, rank INT, kind TEXT, address TEXT, source TEXT, "
               "description TEXT, predicted_gain REAL, measured_gain REAL, experiment TEXT",
               "SELECT explanation, rank, kind, printf('0x%x', address), "
               "coalesce(own_source, source), description, "
               "predicted_gain, measured_gain, experiment "
               "FROM mfir_causes JOIN mfir_instructions USING (explanation, address)"},
    StoredView{"mfir_graphs",
               "graph_id INT, explanation_id INT, call_id INT, role TEXT, steps_in_call INT, "
               "steps INT, model_cycles REAL, measured_cycles REAL",
               "SELECT id, explanation, call, role, steps_in_call, "
               "(SELECT count(*) FROM mfir_steps WHERE graph = id), model_cycles, measured_cycles "
               "FROM mfir_graphs"},
    StoredView{"mfir_steps",
               "graph_id INT, step INT, address TEXT, text TEXT, function TEXT, source TEXT, "
               "variable TEXT, loop TEXT, iteration INT, data_address TEXT, events TEXT, "
               "cycles REAL, computing REAL, stalled REAL, flushed REAL, drained REAL, "
               "root_step INT, root_wait TEXT",
               "SELECT graph, step, printf('0x%x', s.address), text, function, source, variable, "
               "iif(loop NOT NULL, printf('0x%x', loop), NULL), iteration, "
               "iif(data_address NOT NULL, printf('0x%x', data_address), NULL), events, "
               "s.computing + s.stalled + s.flushed + s.drained, s.computing, s.stalled, "
               "s.flushed, s.drained, root_step, root_wait "
               "FROM mfir_steps AS s JOIN mfir_graphs AS g ON g.id = graph "
               "JOIN mfir_instructions AS i "
               "ON i.explanation = g.explanation AND i.address = s.address"},
    StoredView{"mfir_edges",
               "graph_id INT, step INT, stage TEXT, cycle INT, from_step INT, from_stage TEXT, "
               "wait TEXT, kind TEXT, cycles INT, resource TEXT, culprit_step INT, critical INT",
               "SELECT graph, step, stage, cycle, from_step, from_stage, wait, kind, cycles, "
               "resource, culprit_step, is_critical FROM mfir_edges"},
    StoredView{"mfir_occupancy",
               "graph_id INT, cycle INT, structure TEXT, entries REAL, capacity INT",
               "SELECT graph, cycle, structure, entries, capacity FROM mfir_occupancy"},
    StoredView{"mfir_wrong_paths",
               "graph_id INT, step INT, began INT, resolved INT, instructions INT, loads INT, "
               "stores INT, lines INT, useful_lines INT, code_lines INT, page_walks INT, "
               "overwritten_returns INT",
               "SELECT graph, step, began, resolved, instructions, loads, stores, lines, "
               "useful_lines, code_lines, page_walks, overwritten_returns FROM mfir_wrong_paths"},
};

}  // namespace

void store_explanation(Database& database, RowId run, const ExplainResult& result) {
  const RowId id = database.run("INSERT INTO explanations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                                run, result.function_id, result.scenario, result.state, result.core,
                                result.cycles.total(), result.measured_cycles, result.ns_per_cycle);
  for (const ExplainedInstruction& instruction : result.instructions) {
    if (instruction.executions > 0) store_instruction(database, id, instruction);
  }
  for (int rank = 1; const RankedCause& cause : result.causes) {
    database.run("INSERT INTO mfir_causes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", id, rank++,
                 cause.kind, result.instructions[cause.instruction].address.value(), cause.what,
                 cause.predicted_gain,
                 cause.measured_gain ? std::optional(cause.measured_gain->value) : std::nullopt,
                 cause.experiment, unless_empty(result.lines[cause.line].frame.position()));
  }
  for (const CallGraph& graph : result.graphs) {
    const ExplainedCall& call = *std::ranges::find(result.calls, graph.call, &ExplainedCall::id);
    const RowId graph_id =
        database.run("INSERT INTO mfir_graphs VALUES (NULL, ?, ?, ?, ?, ?, ?)", id, graph.call,
                     graph.role, graph.steps_in_call, call.model_cycles, call.measured_cycles);
    store_graph(database, graph_id, graph, result);
  }
}

std::span<const StoredView> explanation_views() { return kExplanationViews; }

void read_view(Database& database, const StoredView& view, const SqlRowSink& add) {
  const std::vector<std::string_view> columns = split(view.columns, ',');
  for (Rows rows = database.query(view.select); rows.next();) {
    SqlRow row;
    for (const std::string_view column : columns) {
      row.push_back(rows.skip_null()            ? SqlValue()
                    : column.ends_with(" INT")  ? SqlValue(rows.integer())
                    : column.ends_with(" REAL") ? SqlValue(rows.real())
                                                : SqlValue(rows.text()));
    }
    add(row);
  }
}

}  // namespace microflow
