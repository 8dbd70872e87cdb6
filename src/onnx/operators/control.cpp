// Control flow is unrolled during the trace. So the compiled program is specialized to the values
// of every input that a condition or a trip count depends on.

#include <algorithm>

#include "call.hpp"

namespace opweave::onnx {
namespace {

constexpr std::int64_t kMaxTrips = 10'000;

Results branch(const Call& c) {
  return c.scope.run(*c.required<Subgraph>(read_integer(c[0]) != 0 ? "then_branch" : "else_branch"),
                     {});
}

/// Runs the body of a Loop or a Scan. It holds the loop-carried values, and collects the scan
/// outputs of each iteration.
class Trips {
 public:
  Trips(const Call& c, Results state)
      : call_(c), body_(c.required<Subgraph>("body")), state_(std::move(state)) {
    if (body_->outputs.size() < state_.size())
      invalid("the body has ", body_->outputs.size(), " outputs, expected at least ",
              state_.size());
    scans_.resize(body_->outputs.size() - state_.size());
  }

  std::int64_t count() const { return count_; }
  const Results& state() const { return state_; }
  std::size_t scan_count() const { return scans_.size(); }

  void run(const Results& inputs) {
    if (++count_ > kMaxTrips) refuse("unrolling more than ", kMaxTrips, " trips");
    const Results outputs = call_.scope.run(*body_, inputs);
    std::copy_n(outputs.begin(), state_.size(), state_.begin());
    for (std::size_t i = 0; i < scans_.size(); ++i) scans_[i].push_back(outputs[state_.size() + i]);
  }

  Array scan(std::size_t i, std::int64_t axis, bool reversed) const {
    Results items = scans_[i];
    if (items.empty()) refuse("a scan output of no trips");
    if (reversed) std::ranges::reverse(items);
    return stacked(items, checked_axis(axis, items[0].rank() + 1));
  }

 private:
  const Call& call_;
  Subgraph body_;
  Results state_;
  std::vector<Results> scans_;
  std::int64_t count_ = 0;
};

Results loop(const Call& c) {
  // The condition is carried as the first value, and counts only if the node has one.
  Results initial = c.from(2);
  initial.insert(initial.begin(), c.has(1) ? c[1] : as(scalar(1), DType::boolean));
  Trips trips(c, initial);
  const std::int64_t most = c.has(0) ? read_integer(c[0]) : kMaxTrips + 1;
  while (trips.count() < most && (!c.has(1) || read_integer(trips.state()[0]) != 0)) {
    Results inputs = trips.state();
    inputs.insert(inputs.begin(), scalar(trips.count()));
    trips.run(inputs);
  }
  Results results(trips.state().begin() + 1, trips.state().end());
  for (std::size_t i = 0; i < trips.scan_count(); ++i) results.push_back(trips.scan(i, 0, false));
  return results;
}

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
  const Results scanned = c.from(c.inputs.size() - count);
  Results state = c.from(0);
  state.resize(state.size() - count);
  Trips trips(c, state);

  const Integers axes = list("scan_input_axes", count);
  const Integers backwards = list("scan_input_directions", count);
  const auto length = [&](std::size_t i) {
    return scanned[i].shape()[checked_axis(axes[i], scanned[i].rank())];
  };
  for (std::size_t i = 1; i < count; ++i) expect_count("a scanned axis", length(i), length(0));
  for (std::int64_t trip = 0; trip < length(0); ++trip) {
    Results inputs = trips.state();
    for (std::size_t i = 0; i < count; ++i)
      inputs.push_back(scanned[i].index(axes[i], backwards[i] != 0 ? -1 - trip : trip));
    trips.run(inputs);
  }

  const Integers output_axes = list("scan_output_axes", trips.scan_count());
  const Integers reversed = list("scan_output_directions", trips.scan_count());
  Results results = trips.state();
  for (std::size_t i = 0; i < trips.scan_count(); ++i)
    results.push_back(trips.scan(i, output_axes[i], reversed[i] != 0));
  return results;
}

}  // namespace

Converters control_operators() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan}}; }

}  // namespace opweave::onnx
