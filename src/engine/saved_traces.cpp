#include "engine/saved_traces.hpp"

#include <algorithm>

#include "graph/ir/encoding.hpp"
#include "graph/ir/interpreter.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

/// A trace, with all that it assumed of the inputs and weights.
struct Recording {
  Recording(Trace trace, const Graph& graph) : function(std::move(trace.function)) {
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      const std::string& name = inputs.emplace_back(graph.inputs[i].name);
      const auto usual = graph.weights.find(name);
      if (!trace.inputs[i] && usual == graph.weights.end())
        fail(ErrorCode::store, "the input '", name, "' has no shape");
      specs.push_back(trace.inputs[i] ? *trace.inputs[i]
                                      : Spec{usual->second.dtype(), usual->second.shape()});
    }
    for (const auto& [input, values] : trace.read_inputs) digests[inputs[input]] = values;
    for (const std::string& name : trace.read_weights)
      digests[name] = digest_of(graph.weights.at(name));
  }

  /// Whether the shapes, and the values that the original body read, are those of the recording.
  /// Taking the digests reads the symbolic arrays, so the new program is tied to those values too.
  bool applies_to(const NamedArrays& arrays) const {
    const auto spec_of = [&](const std::string& name) {
      return Spec{arrays.at(name).dtype(), arrays.at(name).shape()};
    };
    return std::ranges::equal(inputs, specs, {}, spec_of) &&
           std::ranges::all_of(digests, [&](const auto& read) {
             return digest_of(arrays.at(read.first)) == read.second;
           });
  }

  std::vector<Array> replay(const NamedArrays& arrays) const {
    const Leaves leaves = [&](const Value& leaf) {
      if (!leaf.is_constant) return arrays.at(inputs[leaf.index]);
      const Constant& constant = function.constants[leaf.index];
      return constant.literal ? constant.literal : arrays.at(constant.weight);
    };
    return Interpreter(function, leaves).outputs();
  }

  Function function;
  std::vector<std::string> inputs;
  std::vector<Spec> specs;
  std::map<std::string, std::string> digests;
};

std::string to_string(const Recording& recording) {
  std::vector<std::string> parts;
  parts.reserve(recording.specs.size() + recording.digests.size());
  for (const Spec& spec : recording.specs) parts.push_back(text(spec.shape));
  for (const auto& [name, values] : recording.digests)
    parts.push_back(text("the saved values of '", name, "'"));
  return join(parts);
}

}  // namespace

Graph::Body body_replaying(std::vector<Trace> traces, const Graph& graph) {
  std::vector<Recording> recordings;
  recordings.reserve(traces.size());
  for (Trace& trace : traces) recordings.emplace_back(std::move(trace), graph);
  return [recordings = std::move(recordings)](const NamedArrays& arrays) {
    for (const Recording& recording : recordings) {
      if (recording.applies_to(arrays)) return recording.replay(arrays);
    }
    fail(ErrorCode::shape, "the engine was saved for other inputs, expected ",
         join(recordings, " or "));
  };
}

}  // namespace opweave::graph
