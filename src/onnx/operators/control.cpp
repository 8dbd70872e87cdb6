// If, Loop and Scan. Each run interprets them on real arrays, and their subgraphs are compiled by
// themselves. Two cases are settled in the trace instead: an If whose condition follows from sizes
// and constants, and a short loop over constants, which the engine folds.

#include <algorithm>

#include "call.hpp"
#include "opweave/interrupt.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::onnx {
namespace {

using Runner = ControlFlow::Runner;

/// A constant loop is unrolled if it has at most so many trips, and so many nodes in all of them.
constexpr std::int64_t kMostUnrolledTrips = 10'000;
constexpr std::int64_t kMostUnrolledNodes = 100'000;

bool is_true(const Array& condition) { return size_in(condition) != 0; }

bool is_short(const Block& body, std::int64_t trips) {
  return trips <= std::min(kMostUnrolledTrips, kMostUnrolledNodes / (1 + std::ssize(body.nodes)));
}

Results branch(const Call& c) {
  const std::vector bodies = {c.required<Subgraph>("then_branch"),
                              c.required<Subgraph>("else_branch")};
  if (is_known_while_tracing(c[0])) return c.scope.run(*bodies[is_true(c[0]) ? 0 : 1], {});
  const auto choose = [](std::span<const Array> operands, Runner& runner) {
    return runner.run(is_true(operands[0]) ? 0 : 1, {});
  };
  return c.scope.in_each_run(bodies, {c[0]}, choose, false);
}

/// Runs the body of a Loop or a Scan. It holds the loop-carried values, and collects the scan
/// outputs of each trip.
class Trips {
 public:
  Trips(const Block& body, Runner& runner, Results state)
      : body_(body), runner_(runner), state_(std::move(state)) {
    if (body.outputs.size() < state_.size())
      invalid("the body has ", body.outputs.size(), " outputs, expected at least ", state_.size());
    scans_.resize(body.outputs.size() - state_.size());
  }

  std::int64_t count() const { return count_; }
  const Results& state() const { return state_; }
  std::size_t scan_count() const { return scans_.size(); }

  void run(const Results& inputs) {
    InterruptScope::poll();
    ++count_;
    const Results outputs = runner_.run(0, inputs);
    std::copy_n(outputs.begin(), state_.size(), state_.begin());
    for (std::size_t i = 0; i < scans_.size(); ++i) scans_[i].push_back(outputs[state_.size() + i]);
  }

  /// `first_inputs` are what the first trip got, or would have.
  Array scan(std::size_t i, std::int64_t axis, bool reversed,
             const std::vector<Spec>& first_inputs) const {
    Results items = scans_[i];
    if (reversed) std::ranges::reverse(items);
    auto [dtype, shape] = items.empty() ? spec_without_trips(state_.size() + i, first_inputs)
                                        : Spec{items[0].dtype(), items[0].shape()};
    const int along = checked_axis(axis, shape.size() + 1);
    if (std::ranges::any_of(items, is_symbolic)) return stacked(items, along);
    shape.insert(along, std::ssize(items));
    // One concat would need a plan of its own for each number of trips.
    const Array result = Array::empty({dtype, shape}, items.empty() ? Device{} : items[0].device());
    for (std::int64_t trip = 0; trip < std::ssize(items); ++trip) {
      if (items[trip].shape() != items[0].shape()) {
        fail(ErrorCode::shape, "a scan output has the shape ", items[trip].shape(), " in trip ",
             trip, ", expected ", items[0].shape(), " as in the first");
      }
      copy(items[trip], {}, into(result.index(along, trip)));
    }
    return result;
  }

 private:
  /// The dtype and shape of an output of a body that never ran. If the body does not take its first
  /// inputs, or needs their values, this goes by what it declares, with 0 for an unknown size.
  Spec spec_without_trips(std::size_t output, const std::vector<Spec>& first_inputs) const {
    try {
      return runner_.infer(0, first_inputs).at(output);
    } catch (const Error& error) {
      const std::optional<Graph::Input>& declared = body_.output_types.at(output);
      if (!declared || error.code() == ErrorCode::out_of_memory) throw;
      Spec spec{declared->dtype};
      for (const Dimension& axis : declared->shape.value_or(std::vector<Dimension>()))
        spec.shape.push_back(std::max<std::int64_t>(axis.size, 0));
      return spec;
    }
  }

  const Block& body_;
  Runner& runner_;
  Results state_;
  std::vector<Results> scans_;
  std::int64_t count_ = 0;
};

std::vector<Spec> specs_of(std::span<const Array> arrays) {
  std::vector<Spec> specs;
  for (const Array& array : arrays) specs.push_back({array.dtype(), array.shape()});
  return specs;
}

/// The operands are the limit on the trips, the condition, and then the loop-carried values. Either
/// of the first two may be no array.
Results run_loop(const Block& body, std::span<const Array> operands, Runner& runner) {
  const Array& limit = operands[0];
  const Array& condition = operands[1];
  // The condition is carried as the first value, and counts only if the node has one.
  Results inputs(operands.begin(), operands.end());
  inputs[0] = scalar(0);
  if (!condition) inputs[1] = as(scalar(1), DType::boolean);
  const std::vector<Spec> first_inputs = specs_of(inputs);
  Trips trips(body, runner, {inputs.begin() + 1, inputs.end()});
  const std::optional<Size> most = limit ? std::optional(size_in(limit)) : std::nullopt;
  if (most && !condition) runner.expect_runs(most->example());
  while ((!most || trips.count() < *most) && (!condition || is_true(trips.state()[0]))) {
    inputs = trips.state();
    inputs.insert(inputs.begin(), scalar(trips.count()));
    trips.run(inputs);
  }
  Results results(trips.state().begin() + 1, trips.state().end());
  for (std::size_t i = 0; i < trips.scan_count(); ++i)
    results.push_back(trips.scan(i, 0, false, first_inputs));
  return results;
}

Results loop(const Call& c) {
  if (!c.has(0) && !c.has(1))
    invalid("it has neither a trip count nor a condition, so it never ends");
  const auto body = c.required<Subgraph>("body");
  Results operands = c.from(2);
  operands.insert(operands.begin(), {c.optional(0), c.optional(1)});
  return c.scope.in_each_run(
      {body}, operands,
      [body](std::span<const Array> given, Runner& runner) {
        return run_loop(*body, given, runner);
      },
      c.has(0) && c.scope.is_constant(c[0]) && is_short(*body, read_integer(c[0])));
}

/// A Scan node's attributes.
struct Scan {
  Results operator()(std::span<const Array> operands, Runner& runner) const {
    const std::span<const Array> scanned = operands.last(axes.size());
    Trips trips(*body, runner, {operands.begin(), operands.end() - std::ssize(axes)});
    std::vector<Spec> first_inputs = specs_of(operands);
    const auto length = [&](std::size_t i) { return scanned[i].shape()[axes[i]]; };
    for (std::size_t i = 0; i < axes.size(); ++i) {
      expect_count("a scanned axis", length(i), length(0));
      first_inputs[trips.state().size() + i].shape.erase(axes[i]);
    }
    runner.expect_runs(length(0));
    for (std::int64_t trip = 0; trip < length(0); ++trip) {
      Results inputs = trips.state();
      for (std::size_t i = 0; i < axes.size(); ++i)
        inputs.push_back(scanned[i].index(axes[i], backwards[i] != 0 ? -1 - trip : trip));
      trips.run(inputs);
    }
    Results results = trips.state();
    for (std::size_t i = 0; i < trips.scan_count(); ++i)
      results.push_back(trips.scan(i, output_axes[i], reversed[i] != 0, first_inputs));
    return results;
  }

  Subgraph body;
  /// For each scanned input.
  std::vector<int> axes = {};
  Integers backwards = {};
  /// For each scan output.
  Integers output_axes = {};
  Integers reversed = {};
};

Results scan(const Call& c) {
  if (c.opset < 9) refuse("the batched Scan of opset 8");
  const auto list = [&](std::string_view name, std::size_t count) {
    Integers values = c.find<Integers>(name).value_or(Integers(count, 0));
    expect_count(name, values.size(), count);
    return values;
  };
  const std::size_t count =
      bounded("num_scan_inputs", c.required<std::int64_t>("num_scan_inputs"), 1);
  if (count > c.inputs.size())
    invalid("num_scan_inputs is ", count, ", expected at most ", c.inputs.size());
  const std::size_t carried = c.inputs.size() - count;
  Scan scan{c.required<Subgraph>("body")};
  for (const std::int64_t axis : list("scan_input_axes", count))
    scan.axes.push_back(checked_axis(axis, c[carried + scan.axes.size()].rank()));
  scan.backwards = list("scan_input_directions", count);
  const std::size_t outputs = std::max(scan.body->outputs.size(), carried) - carried;
  scan.output_axes = list("scan_output_axes", outputs);
  scan.reversed = list("scan_output_directions", outputs);
  const std::optional<std::int64_t> trips = sizes_of(c[carried])[scan.axes[0]].number();
  return c.scope.in_each_run({scan.body}, c.from(0), scan, trips && is_short(*scan.body, *trips));
}

}  // namespace

Converters control_operators() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan}}; }

}  // namespace opweave::onnx
