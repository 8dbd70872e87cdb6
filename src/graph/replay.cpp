#include "graph/replay.hpp"

#include <algorithm>

#include "core/fork_safety.hpp"
#include "graph/constants.hpp"
#include "graph/encoding.hpp"
#include "graph/interpreter.hpp"

namespace opweave {
namespace {

struct Formats {
  static Formats& get() {
    static auto* const formats = new Formats;
    return *formats;
  }

  ForkSafeMutex mutex;
  std::map<std::string, std::function<Graph::Body(std::string_view)>> makers;
};

}  // namespace

void register_graph_format(std::string format,
                           std::function<Graph::Body(std::string_view)> make_body) {
  const std::scoped_lock lock(Formats::get().mutex);
  Formats::get().makers[std::move(format)] = std::move(make_body);
}

namespace graph {

Graph::Body body_from(const Graph::Source& source) {
  std::unique_lock lock(Formats::get().mutex);
  const auto found = Formats::get().makers.find(source.format);
  if (found == Formats::get().makers.end()) {
    fail(ErrorCode::unsupported, "its graph is in the format '", source.format,
         "', whose library this program does not link");
  }
  const auto make_body = found->second;
  lock.unlock();
  return make_body(source.definition);
}

Graph::Body body_replaying(std::vector<Trace> traces, std::vector<Graph::Input> inputs) {
  return [traces = std::move(traces), inputs = std::move(inputs)](const NamedArrays& arrays) {
    const auto input = [&](int i) { return arrays.at(inputs.at(i).name); };
    const auto applies = [&](const Trace& trace) {
      for (int i = 0; i < std::ssize(inputs); ++i) {
        const Spec given{input(i).dtype(), input(i).shape()};
        if (trace.inputs[i] && trace.inputs[i] != given) return false;
      }
      return std::ranges::all_of(trace.read_inputs, [&](const auto& read) {
        return digest_of(input(read.first)) == read.second;
      });
    };
    const auto trace = std::ranges::find_if(traces, applies);
    if (trace == traces.end()) {
      std::vector<std::string> known;
      for (const Trace& other : traces) {
        std::vector<Shape> shapes;
        for (const std::optional<Spec>& spec : other.inputs) {
          if (spec) shapes.push_back(spec->shape);
        }
        known.push_back(
            text(join(shapes), other.read_inputs.empty() ? "" : " with certain values"));
      }
      fail(ErrorCode::shape, "the engine was saved for other inputs, expected ",
           join(known, " or "));
    }
    // Reading them again keeps them from being refitted.
    for (const std::string& name : trace->read_weights) arrays.at(name).to(Device{});
    const Function& function = trace->function;
    return Interpreter(function,
                       [&](const Value& leaf) {
                         return leaf.is_constant ? array_of(function.constants[leaf.index], arrays)
                                                 : input(leaf.index);
                       })
        .outputs();
  };
}

}  // namespace graph
}  // namespace opweave
