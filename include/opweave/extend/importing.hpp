#pragma once

#include <functional>
#include <span>
#include <vector>

#include "opweave/array.hpp"
#include "opweave/extend/op_def.hpp"

#pragma GCC visibility push(default)

/// What the importer of a model format needs, beside `Graph`, to load a model in little memory
/// and to run its control flow.
namespace opweave {

/// Fills `part` with the bytes of a row-major array from byte `offset` on.
using ReadBytes = std::function<void(std::int64_t offset, std::span<std::byte> part)>;

/// A frozen array on the CPU whose elements `read` writes in place, so that they are never in
/// memory twice. Several threads may call `read` at once, for different parts. An exception from
/// `read` propagates to the caller. A bool must be written as 0 or 1.
Array freeze_from(DType dtype, const Shape& shape, const ReadBytes& read);

/// `values` as a constant of the graph that `symbolic` belongs to. Calls on the result are recorded
/// and folded later, whereas calls on ordinary arrays run at once and the graph stores the results.
Array symbolic_constant(const Array& values, const Array& symbolic);

/// Whether the array is the same in every run: it is an ordinary array, or comes from weights
/// alone.
bool is_constant(const Array& array);
/// Whether a graph's body can read the array without any input's values: it is constant, or comes
/// from sizes by integer arithmetic.
bool is_known_while_tracing(const Array& array);

/// A part of a graph that each run interprets on real arrays, such as a branch or a loop. Its
/// subgraphs are traced when they first run, with symbolic sizes, and share the engine's weights.
struct ControlFlow {
  /// A subgraph. `captures` stand for those below.
  using Body = std::function<std::vector<Array>(std::span<const Array> arguments,
                                                std::span<const Array> captures)>;

  class Runner {
   public:
    /// Runs one of the bodies. Arguments on the CPU are copied to the engine's device.
    virtual std::vector<Array> run(int body, std::span<const Array> arguments) = 0;
    /// The dtypes and shapes that `run` would give. Throws if they depend on values.
    virtual std::vector<Spec> infer(int body, std::span<const Spec> arguments) = 0;
    /// Says that `run` is sure to be called so many times. Throws if that is beyond a limit.
    virtual void expect_runs(std::int64_t /*count*/) {}

   protected:
    ~Runner() = default;
  };

  /// Gets the real arrays for the operands, and gives the results.
  std::function<std::vector<Array>(std::span<const Array> operands, Runner& runner)> interpret;
  std::vector<Body> bodies;
  /// An operand may be no array.
  std::vector<Array> operands;
  /// The arrays of the enclosing graph that the bodies read. Constants stay constants there, so
  /// they are folded and packed. The functions above outlive the trace, and must hold no symbolic
  /// array.
  std::vector<Array> captures;
};

/// Records control flow in the graph that is being traced, and gives symbolic arrays for its
/// results. It is an error if no graph is.
std::vector<Array> record(const ControlFlow& flow);

}  // namespace opweave

#pragma GCC visibility pop
