#pragma once

#include <set>

#include "graph/ir/weights.hpp"
#include "opweave/error.hpp"
#include "opweave/extend/importing.hpp"
#include "opweave/graph.hpp"
#include "plan/cache/record.hpp"

/// Tracing calls a graph's body on symbolic arrays. Where the body needs a value that depends on
/// the inputs, or has control flow, the trace is cut: all that came before is a "stage", which is
/// compiled and run there and then. Most graphs are one stage.
///
/// A run keeps its arrays in numbered "slots": first the inputs, then for each stage its outputs
/// and the results of its control flow.
namespace opweave::graph {

class Tracer;

/// A graph or a subgraph.
struct Traceable {
  /// What is known of the first inputs. Any others have dynamic axes alone.
  std::vector<Graph::Input> inputs;
  bool symbolic_sizes;
  /// Gets no array for an input that was left out.
  std::function<std::vector<Array>(Tracer&, std::span<const Array> inputs)> body;
};

/// The body checks the inputs and outputs against the graph, which must outlive it.
Traceable traceable(const Graph& graph);

/// Control flow as a run meets it.
struct ControlStep {
  decltype(ControlFlow::interpret) interpret;
  /// Their inputs are `captures`, and then the arguments.
  std::vector<Traceable> subgraphs;
  /// Slots, with -1 for no array.
  std::vector<int> operands;
  std::vector<int> captures;
};

/// The record of one stage. It holds for any run that has reached it by the same stages, and that
/// fits its `arrivals`, `read_values` and `conditions`.
struct Trace {
  /// Already pruned, with its constants numbered in the order of their first use.
  Function function = {};
  /// The slot of each of the function's inputs.
  std::vector<int> operands = {};
  /// The arrays that were not yet there in the stage before, in the last slots: the graph's inputs,
  /// or the results of control flow. Each of their sizes is a number or a symbol.
  Types arrivals = {};
  /// The slots whose values the body read, each with their digest.
  std::map<int, std::string> read_values = {};
  /// The slots whose elements the body read as sizes, each with the symbols that stand for those.
  struct Symbols {
    int first;
    int count;
  };
  std::map<int, Symbols> read_sizes = {};
  std::set<std::string> read_weights = {};
  /// Those of the earlier stages too.
  std::vector<Size> symbols = {};
  Conditions conditions = {};

  /// Whether the function's outputs are the graph's. The other fields are for a stage that is not.
  bool is_last = true;
  std::shared_ptr<const ControlStep> control = {};
  /// The slots that no later stage reads.
  std::vector<int> released = {};
};

/// Writes what a trace holds but for its constants, its names, its symbols' examples and its
/// control flow.
void write_trace(ByteWriter& writer, const Trace& trace);
/// Reads that, and gives the trace these constants and symbols.
Trace read_trace(ByteReader& reader, std::vector<Constant> constants, std::vector<Size> symbols);
/// Equal for two traces of one body if a run can go on from the results of either.
std::string identity_of(const Trace& trace);

/// Thrown when a graph needs the values of an input that has only a shape.
struct NeedsValues : Error {
  NeedsValues() : Error(ErrorCode::invalid_argument, "the graph depends on an input's values") {}
};

/// The run that is being traced.
class TracedRun {
 public:
  /// Empty for an input that was left out.
  virtual const Descriptor& descriptor(int slot) const = 0;
  /// The slot's array, row-major on the CPU.
  virtual Array values(int slot) = 0;
  /// If the stage that is being traced has already run: the arrivals that it had. Otherwise null.
  virtual const Types* earlier_arrivals() const = 0;
  /// Compiles and runs a stage that is not the last. Gives the number of slots after it.
  virtual int advance(Trace stage) = 0;

 protected:
  ~TracedRun() = default;
};

/// Calls the body with the first `inputs` slots, and gives its last stage.
Trace trace(const Traceable& graph, const Weights& weights, int inputs, TracedRun& run);

/// The one shape that an input takes, if there is only one.
std::optional<Shape> fixed_shape(const Graph::Input& input);

}  // namespace opweave::graph
