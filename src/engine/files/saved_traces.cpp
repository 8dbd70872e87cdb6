#include "engine/files/saved_traces.hpp"

#include <algorithm>

#include "graph/ir/encoding.hpp"
#include "graph/ir/interpreter.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

/// Checks a stage that starts with so many slots.
bool is_sound(const Trace& trace, const Graph& graph, int slots) {
  const auto is_slot = [&](int i) { return i >= 0 && i < slots; };
  const auto is_weight = [&](const std::string& name) { return graph.weights.contains(name); };
  const auto is_operand = [&](const Value& v) {
    return v.origin != Value::Origin::input || v.index < std::ssize(trace.operands);
  };
  const auto binds_symbols = [&](const auto& read) {
    const auto [first, count] = read.second;
    return is_slot(read.first) && first >= 0 && count >= 0 &&
           count <= std::ssize(trace.symbols) - first;
  };
  return std::ranges::all_of(trace.function.values, is_operand) &&
         std::ranges::all_of(trace.operands, is_slot) &&
         std::ranges::all_of(trace.read_values, [&](const auto& r) { return is_slot(r.first); }) &&
         std::ranges::all_of(trace.read_sizes, binds_symbols) &&
         std::ranges::all_of(trace.read_weights, is_weight) &&
         std::ranges::all_of(trace.function.constants,
                             [&](const Constant& c) { return c.literal || is_weight(c.weight); });
}

class Recordings {
 public:
  Recordings(std::vector<SavedStage> stages, const Graph& graph) : stages_(std::move(stages)) {
    for (const Graph::Input& input : graph.inputs) inputs_.push_back(input.name);
    std::vector<int> slots_after;
    for (auto& [after, trace] : stages_) {
      const bool is_first = after == -1;
      if (!is_first && (after < 0 || after >= std::ssize(slots_after)))
        fail(ErrorCode::store, "its stages are out of order");
      const int slots = is_first ? static_cast<int>(inputs_.size()) : slots_after[after];
      if (!is_sound(trace, graph, slots) ||
          trace.arrivals.size() != (is_first ? inputs_.size() : 0))
        fail(ErrorCode::store, "its graph reads an array that it lacks");
      slots_after.push_back(slots + static_cast<int>(trace.function.outputs.size()));
      for (std::size_t i = 0; i < trace.arrivals.size(); ++i) {
        if (trace.arrivals[i]) continue;
        const auto usual = graph.weights.find(inputs_[i]);
        if (usual == graph.weights.end())
          fail(ErrorCode::store, "the input '", inputs_[i], "' has no shape");
        trace.arrivals[i].emplace(usual->second.dtype(), usual->second.shape());
      }
      for (const std::string& name : trace.read_weights)
        weight_digests_.try_emplace(name, digest_of(graph.weights.at(name)));
    }
  }

  /// The guards of two stages may overlap. So if a stage leads nowhere, its next sibling is tried.
  std::vector<Array> replay(const NamedArrays& arrays) const {
    std::vector<Position> path(1);
    for (const std::string& name : inputs_) path[0].slots.push_back(arrays.at(name));
    std::optional<int> dead_end;
    while (!path.empty()) {
      std::optional<Position> next = next_stage(path.back(), arrays);
      if (!next) {
        dead_end = dead_end.value_or(path.back().stage);
        path.pop_back();
        continue;
      }
      const Trace& trace = stages_[next->stage].trace;
      const Leaves leaves = [&](const Value& leaf) {
        if (!leaf.is_constant) return next->slots[trace.operands[leaf.index]];
        const Constant& constant = trace.function.constants[leaf.index];
        return constant.literal ? constant.literal : arrays.at(constant.weight);
      };
      std::vector<Array> outputs = Interpreter(trace.function, leaves, next->symbols).outputs();
      if (trace.is_last) return outputs;
      std::ranges::move(outputs, std::back_inserter(next->slots));
      path.push_back(*std::move(next));
    }
    refuse(dead_end.value_or(-1));
  }

 private:
  /// The state after a stage, or at the start.
  struct Position {
    int stage = -1;
    std::vector<Array> slots = {};
    std::vector<Size> symbols = {};
    /// The last of the stages that was tried from here.
    int tried = -1;
  };

  /// Whether the shapes, and the values that the original body read, are those of the trace. Asking
  /// reads the symbolic arrays and compares their sizes, so the new trace is tied to the answer
  /// too.
  bool applies(const Trace& trace, const NamedArrays& arrays, std::span<const Array> slots,
               std::vector<Size>& symbols) const {
    const auto fits = [&](const Size& saved, const Size& given) {
      const SizeExpression* const e = saved.expression();
      if (e == nullptr) return saved == given;
      if (e->symbol == std::ssize(symbols)) symbols.push_back(given);
      return e->symbol < std::ssize(symbols) && symbols[e->symbol] == given;
    };
    for (std::size_t i = 0; i < trace.arrivals.size(); ++i) {
      const Type& type = trace.arrivals[i].value();
      if (type.dtype != slots[i].dtype() ||
          !std::ranges::equal(type.shape, sizes_of(slots[i]), fits))
        return false;
    }
    symbols.resize(trace.symbols.size());
    for (const auto& [slot, bound] : trace.read_sizes) {
      if (sizes_of(slots[slot]).product() != bound.count) return false;
      std::ranges::copy(read_sizes(slots[slot]), symbols.begin() + bound.first);
    }
    const auto has_saved_values = [&](const std::string& name) {
      return digest_of(arrays.at(name)) == weight_digests_.at(name);
    };
    return trace.conditions.hold_for(symbols) &&
           std::ranges::all_of(trace.read_weights, has_saved_values) &&
           std::ranges::all_of(trace.read_values, [&](const auto& read) {
             return digest_of(slots[read.first]) == read.second;
           });
  }

  std::string describe(const Trace& trace) const {
    std::vector<std::string> parts;
    for (const std::optional<Type>& type : trace.arrivals)
      parts.push_back(text(type.value().shape));
    if (!trace.symbols.empty())
      parts.emplace_back("sizes on which the body takes the same branches");
    for (const auto& [slot, values] : trace.read_values) {
      parts.push_back(slot < std::ssize(inputs_) ? text("the saved values of '", inputs_[slot], "'")
                                                 : "the saved values of what the body read");
    }
    for (const std::string& name : trace.read_weights)
      parts.push_back(text("the saved values of '", name, "'"));
    return join(parts);
  }

  std::optional<Position> next_stage(Position& from, const NamedArrays& arrays) const {
    while (++from.tried < std::ssize(stages_)) {
      const auto& [after, trace] = stages_[from.tried];
      if (after != from.stage) continue;
      if (std::vector<Size> bound = from.symbols; applies(trace, arrays, from.slots, bound))
        return Position{from.tried, from.slots, std::move(bound), from.tried};
    }
    return std::nullopt;
  }

  [[noreturn]] void refuse(int dead_end) const {
    std::vector<std::string> expected;
    for (const auto& [after, trace] : stages_) {
      if (after == dead_end) expected.push_back(describe(trace));
    }
    std::ranges::sort(expected);
    fail(ErrorCode::shape, "the engine was saved for other inputs",
         expected.empty() ? "" : ", expected ", join(expected, " or "),
         "; a graph with symbolic_sizes is saved for other sizes too");
  }

  std::vector<SavedStage> stages_;
  std::vector<std::string> inputs_;
  std::map<std::string, std::string> weight_digests_;
};

}  // namespace

Graph::Body body_replaying(std::vector<SavedStage> stages, const Graph& graph) {
  return [recordings = std::make_shared<const Recordings>(std::move(stages), graph)](
             const NamedArrays& arrays) { return recordings->replay(arrays); };
}

}  // namespace opweave::graph
