// An EngineReport as a table and as a picture.

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

#include "opweave/engine_report.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

std::string quoted_lines(std::initializer_list<std::string> lines) {
  std::string result = "\"";
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    if (result.size() > 1) result += "\\n";
    for (const char c : printable(line)) {
      if (c == '"' || c == '\\') result += '\\';
      result += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return result + '"';
}

std::string fixed(double value, int digits) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(digits) << value;
  return out.str();
}

/// Shortens a long name by cutting off its start, since the end tells the most.
std::string shortened(const std::string& name) {
  constexpr std::size_t kLongest = 36;
  if (name.size() <= kLongest) return name;
  std::size_t from = name.size() - kLongest + 3;
  // Do not cut inside a UTF-8 character.
  while (from < name.size() && (static_cast<unsigned char>(name[from]) & 0xC0) == 0x80) ++from;
  return "..." + name.substr(from);
}

}  // namespace

std::string to_string(const EngineReport& report) {
  using Row = std::array<std::string, 9>;
  constexpr std::size_t kFirstNumber = 7;
  std::vector<Row> rows = {
      {"#", "Node", "Operation", "Kernel", "Result", "Layout", "Action", "Time, us", "GFLOP/s"}};
  double seconds = 0;
  double flops = 0;
  for (const EngineReport::Step& step : report.steps) {
    const double time = step.seconds.value_or(0);
    rows.push_back({text(rows.size() - 1), shortened(printable(step.name)), step.operation,
                    step.kernel, text(step.result.dtype(), step.result.shape()),
                    step.result.layout(), text(step.action),
                    step.seconds ? fixed(1e6 * time, 1) : "",
                    time > 0 && step.flops > 0 ? fixed(1e-9 * step.flops / time, 1) : ""});
    seconds += time;
    flops += step.flops;
  }
  std::ostringstream out;
  std::array<std::size_t, std::tuple_size_v<Row>> widths = {};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  // Only a profiled run has times, so other reports end before those columns.
  const std::size_t columns = seconds > 0 ? widths.size() : kFirstNumber;
  for (const Row& row : rows) {
    std::ostringstream line;
    for (std::size_t i = 0; i < columns; ++i) {
      line << (i == 0 || i >= kFirstNumber ? std::right : std::left)
           << std::setw(static_cast<int>(widths[i])) << row[i] << "  ";
    }
    out << line.str().substr(0, line.str().find_last_not_of(' ') + 1) << '\n';
  }
  out << report.steps.size() << " steps, " << fixed(1e-9 * flops, 3) << " GFLOP";
  if (seconds > 0)
    out << " in " << fixed(1e3 * seconds, 3) << " ms, " << fixed(1e-9 * flops / seconds, 1)
        << " GFLOP/s";
  out << "; an arena of " << report.arena << " bytes, of which at most " << report.peak_live
      << " are live\n";
  return out.str();
}

std::string to_graphviz(const EngineReport& report) {
  std::string dot =
      "digraph engine {\n  node [shape=box, fontname=Helvetica];\n"
      "  edge [fontname=Helvetica, fontsize=10];\n";
  std::map<std::string, std::size_t> inputs;
  const auto add_edges = [&](const EngineReport::Operand& operand, const std::string& to) {
    const std::string arrow =
        text(" -> ", to, " [label=", quoted_lines({text(operand.descriptor)}), "];\n");
    for (const int step : operand.steps) dot += text("  step", step, arrow);
    if (operand.input.empty()) return;
    const auto [place, is_new] = inputs.try_emplace(operand.input, inputs.size());
    if (is_new)
      dot += text("  input", place->second,
                  " [shape=ellipse, label=", quoted_lines({operand.input}), "];\n");
    dot += text("  input", place->second, arrow);
  };
  for (std::size_t i = 0; i < report.steps.size(); ++i) {
    const EngineReport::Step& step = report.steps[i];
    const std::string time = step.seconds ? fixed(1e6 * *step.seconds, 1) + " us" : "";
    dot +=
        text("  step", i, " [label=", quoted_lines({step.operation, step.name, step.kernel, time}),
             step.operation == "reorder" ? ", style=dashed" : "", "];\n");
    for (const EngineReport::Operand& input : step.inputs) add_edges(input, text("step", i));
  }
  for (std::size_t i = 0; i < report.outputs.size(); ++i) {
    dot += text("  output", i, " [shape=ellipse, label=", quoted_lines({report.outputs[i].first}),
                "];\n");
    add_edges(report.outputs[i].second, text("output", i));
  }
  return dot + "}\n";
}

}  // namespace opweave
