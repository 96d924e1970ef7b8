#include "view/query/query_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "view/json_document.h"
#include "view/table.h"

namespace microflow {
namespace {

std::string sql_value_text(const SqlValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* bytes = std::get_if<Bytes>(&value))
    return fmt::format("x'{:02x}'", fmt::join(*bytes, ""));
  return "NULL";
}

Json sql_value_json(const SqlValue& value) {
  constexpr int64_t kLargestExact = int64_t{1} << 53;
  if (std::holds_alternative<std::monostate>(value)) return nullptr;
  const auto* integer = std::get_if<int64_t>(&value);
  if (integer != nullptr && *integer <= kLargestExact && *integer >= -kLargestExact)
    return *integer;
  if (const auto* real = std::get_if<double>(&value); real != nullptr && std::isfinite(*real))
    return *real;
  return sql_value_text(value);
}

std::string csv_text_cell(std::string_view text) {
  std::string cell = printable(text);
  const std::string_view start = trim(cell).substr(0, 1);
  const bool is_negative_integer =
      cell.size() > 1 && cell[0] == '-' && cell.find_first_not_of("0123456789", 1) == cell.npos;
  // A spreadsheet would run such a cell as a formula, even if it is quoted.
  if (start.find_first_of("=+-@") == 0 && !is_negative_integer) cell.insert(cell.begin(), '\'');
  // Quotes distinguish empty text from NULL. Semicolons are quoted because some locales use them as
  // the separator.
  if (!cell.empty() && cell.find_first_of(",;\"") == cell.npos) return cell;
  std::string quoted = "\"";
  for (const char each : cell) quoted.append(each == '"' ? 2 : 1, each);
  return quoted + '"';
}

std::string csv_line(const SqlRow& row) {
  std::vector<std::string> cells;
  for (const SqlValue& value : row) {
    const auto* text = std::get_if<std::string>(&value);
    cells.push_back(text != nullptr                                 ? csv_text_cell(*text)
                    : std::holds_alternative<std::monostate>(value) ? ""
                                                                    : sql_value_text(value));
  }
  return join(cells, ",") + '\n';
}

}  // namespace

std::string query_text(const SqlResult& result) {
  std::string alignment(result.columns.size(), 'r');
  for (const SqlRow& row : result.rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      if (std::holds_alternative<std::string>(row[column])) alignment[column] = 'l';
    }
  }
  Table table(alignment);
  table.add_row(result.columns);
  for (const SqlRow& row : result.rows) {
    std::vector<std::string> cells(row.size());
    std::ranges::transform(row, cells.begin(), sql_value_text);
    table.add_row(cells);
  }
  return table.render(0);
}

std::string query_json(const SqlResult& result) {
  Json rows = Json::array();
  for (const SqlRow& row : result.rows) {
    Json& object = rows.emplace_back(Json::object());
    for (size_t column = 0; column < row.size(); ++column)
      object[result.columns[column]] = sql_value_json(row[column]);
  }
  return json_document({{"columns", result.columns}, {"rows", std::move(rows)}});
}

std::string query_csv(const SqlResult& result) {
  std::string text = csv_line({result.columns.begin(), result.columns.end()});
  for (const SqlRow& row : result.rows) text += csv_line(row);
  return text;
}

SqlValue sql_value(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return int64_t{json.get<bool>()};
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace microflow
