#include "support/cells.hpp"

#include <algorithm>
#include <cstring>

#include "ops/planning_policy.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "plan/check.hpp"
#include "plan/output_planner.hpp"
#include "plan/ranking.hpp"
#include "support/arrays.hpp"
#include "support/coverage.hpp"

namespace opweave::testing {
namespace {

Policy policy_of(const Cell& cell) {
  return {.threads = cell.threads, .precision = cell.precision, .device = test_device()};
}

bool has_f64(const std::vector<Array>& arrays) {
  return std::ranges::any_of(arrays, [](const Array& a) { return a && a.dtype() == DType::f64; });
}

bool share_a_byte(const Array& a, const Array& b) {
  if (a.storage().data() != b.storage().data()) return false;
  const auto others = bytes_of(b.descriptor());
  return std::ranges::any_of(bytes_of(a.descriptor()), [&](std::int64_t byte) {
    return std::ranges::binary_search(others, byte + (a.data() - b.data()));
  });
}

/// The table in docs/outputs.md, with overlap found by brute force.
Action expected_action(const Route& route, int index, const Output& output,
                       const std::vector<Array>& inputs) {
  const Plan::Result& written = route.plan.outputs[index];
  const Array& destination = output.destination;
  if (!written.descriptor) return Action::nothing;
  if (!destination)
    return written.descriptor == route.deliveries[index].fresh ? Action::direct : Action::copy_back;
  bool overlaps = false;
  bool may_overwrite_all = true;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!inputs[i] || route.staging[i] || !share_a_byte(destination, inputs[i])) continue;
    overlaps = true;
    may_overwrite_all = may_overwrite_all && inputs[i].data() == destination.data() &&
                        inputs[i].descriptor().matches(destination.descriptor()) &&
                        std::ranges::count(written.may_overwrite, i) > 0;
  }
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(destination.data()) % size_of(destination.dtype()) == 0;
  const bool fits = written.descriptor.matches(destination.descriptor()) &&
                    (aligned || route.plan.takes_misaligned);
  if (output.request == Request::accumulate) {
    return fits && !overlaps && written.accumulates ? Action::direct : Action::add_back;
  }
  if (fits && !overlaps) return Action::direct;
  return fits && may_overwrite_all ? Action::in_place : Action::copy_back;
}

struct Planned {
  Route route;
  /// How many outputs should take each action.
  std::map<Action, std::int64_t> actions;
};

/// An output whose temporary would be mostly gaps makes the problem be planned again.
Planned plan_by_hand(Problem problem, std::span<const Output> outputs,
                     const std::vector<Array>& operands) {
  Planned planned{Ranking::guess(problem).build_best(problem), {}};
  bool compacted = false;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Action action = expected_action(planned.route, i, outputs[i], operands);
    ++planned.actions[action];
    if (!problem.outputs[i].compact && wants_compact_temporary({action}, planned.route, i))
      compacted = problem.outputs[i].compact = true;
  }
  return compacted ? plan_by_hand(std::move(problem), outputs, operands) : planned;
}

/// Compares as integers, since a double does not hold every i64.
std::optional<std::string> wrong_integers(const Array& actual, const Array& expected,
                                          const Array& before) {
  const Context::Scope scope(oracle());
  const auto wanted = (before ? add(before, expected) : expected).to_vector<std::int64_t>();
  const auto got = actual.to_vector<std::int64_t>();
  const auto [a, b] = std::ranges::mismatch(got, wanted);
  if (a == got.end()) return std::nullopt;
  return text("element ", a - got.begin(), " is ", *a, ", expected ", *b);
}

OutputValues disturbed_results(const Instance& instance, const Expectation::Disturb& disturb) {
  const Context::Scope scope(oracle());
  const Instance disturbed = instance.with_operands([&](const Array& array) {
    if (!is_floating(array.dtype())) return array;
    std::vector<double> values = array.to_vector<double>();
    disturb(values);
    return Array::from_values(array.shape(), values).astype(array.dtype());
  });
  return values_of(disturbed.results());
}

/// The instance's call as the body of a graph, with an input for each operand that is there, and an
/// output for each result that `expected` has.
Graph graph_of(const Instance& instance, const std::vector<Array>& expected) {
  Graph graph;
  for (const Array& operand : instance.operands()) {
    if (operand) graph.inputs.push_back({text("x", graph.inputs.size()), operand.dtype()});
  }
  graph.body = [instance, expected](const NamedArrays& arrays) {
    int next = 0;
    const Instance symbolic =
        instance.with_operands([&](const Array&) { return arrays.at(text("x", next++)); });
    std::vector<Output> outputs(expected.size());
    for (std::size_t i = 0; i < std::min(outputs.size(), instance.op->outputs.size()); ++i) {
      if (const auto state = instance.op->outputs[i].updates; state && expected[i])
        outputs[i] = into(copy(symbolic.inputs[*state]));
    }
    std::vector<Array> results(outputs.size());
    invoke(symbolic.call(outputs), results);
    std::erase_if(results, [](const Array& result) { return !result; });
    return results;
  };
  return graph;
}

bool padding_is_zero(const Array& array) {
  const Descriptor& d = array.descriptor();
  if (!d.is_padded()) return true;
  Shape padded = d.shape();
  const auto [axis, block] = d.block();
  padded[axis] += block - (padded[axis] % block);
  const Array whole(array.storage(), Descriptor::strided(d.dtype(), padded, d.strides(), d.block()),
                    array.data() - array.storage().data());
  return std::ranges::all_of(values_of<double>(whole.slice(axis, {d.shape()[axis]})),
                             [](double v) { return v == 0; });
}

}  // namespace

OutputValues values_of(const std::vector<Array>& results) {
  OutputValues values;
  for (const Array& result : results)
    values.push_back(result ? values_of<double>(result) : std::vector<double>());
  return values;
}

Problem problem_of(const Call& call, const std::vector<Array>& operands, const Policy& policy,
                   bool has_team) {
  Problem problem;
  problem.op = &call.op;
  problem.settings.assign(call.op, call.options);
  call.op.options.hide_run_time_fields(problem.settings.data());
  problem.device = test_device();
  problem.planning = std::make_shared<PlanningPolicy>(policy, has_team);
  for (const Array& operand : operands)
    problem.inputs.push_back(
        {operand.descriptor(), alignment_of(operand.data()), operand && operand.is_frozen()});
  problem.epilogue = call.epilogue_program();
  for (const auto& [destination, request] : call.outputs) {
    if (request == Request::skip || !destination) {
      problem.outputs.push_back({request == Request::skip ? request : Request::write});
    } else {
      problem.outputs.push_back(
          {request, destination.descriptor(), alignment_of(destination.data())});
    }
  }
  return problem;
}

std::string to_string(const Cell& cell) {
  static constexpr std::string_view kPlacements[] = {
      "plain",        "channels_last", "blocked",  "padded_blocked",
      "strided_view", "offset_view",   "reversed", "misaligned"};
  static constexpr std::string_view kAliases[] = {"none", "exact", "shifted", "other_layout"};
  return text("inputs ", kPlacements[static_cast<int>(cell.inputs)], cell.frozen ? " frozen" : "",
              ", output ", cell.output, " ",
              cell.destination ? kPlacements[static_cast<int>(*cell.destination)] : "new", " ",
              cell.request, ", alias ", kAliases[static_cast<int>(cell.alias)], " of input ",
              cell.aliased_input, cell.others_skipped ? ", others skipped" : "",
              cell.state_in_place ? ", state in place" : "", ", precision ",
              choices(cell.precision)[static_cast<int>(cell.precision)], ", ", cell.threads,
              " threads");
}

struct CellRunner::Placed {
  Instance instance;
  std::vector<Array> operands = {};
  std::vector<Output> outputs = {};
  /// Each piece of memory, with a copy on the CPU of the bytes that it held at first.
  std::vector<std::pair<Array, Array>> memory = {};
};

CellRunner::CellRunner(Instance instance, std::shared_ptr<ThreadPool> pool)
    : instance_(std::move(instance)), pool_(std::move(pool)) {
  instance_.inputs.resize(std::max(instance_.inputs.size(), instance_.op->inputs.size()));
  operands_ = instance_.operands();
  const Context::Scope scope(oracle());
  expected_ = instance_.results();
  expectation_.emplace(values_of(expected_), [instance = instance_](const auto& disturb) {
    return disturbed_results(instance, disturb);
  });
}

std::optional<CellRunner::Placed> CellRunner::place(const Cell& cell) const {
  const Context::Scope scope(oracle());
  Placed placed{instance_};
  std::vector<Arena> arenas;
  const auto alone = [&](const Array& model, Placement placement, const Array& values) {
    const Descriptor d = describe(model, placement).value_or(model.descriptor());
    return arenas.emplace_back(d.extent().size()).put(d, start_of(placement, d.dtype()), values);
  };
  for (const Array& operand : operands_) {
    placed.operands.push_back(operand ? alone(operand, cell.inputs, operand) : operand);
  }
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const bool is_state = i < instance_.op->outputs.size() && instance_.op->outputs[i].updates;
    const bool has_destination = expected_[i] && (cell.destination || is_state);
    placed.outputs.push_back(
        {has_destination ? alone(expected_[i], Placement::plain, {}) : Array()});
    if (is_state && expected_[i] && cell.state_in_place) {
      placed.outputs[i] = into(placed.operands[*instance_.op->outputs[i].updates]);
    }
    if (cell.others_skipped) placed.outputs[i].request = Request::skip;
  }

  placed.outputs[cell.output].request = cell.request;
  if (cell.destination) {
    const Array& result = expected_[cell.output];
    const std::optional<Descriptor> destination = describe(result, *cell.destination);
    if (!destination) return std::nullopt;
    Descriptor input = *destination;
    if (cell.alias != Alias::none) {
      const Array& model = operands_[cell.aliased_input];
      Dims reversed = Dims::iota(model.rank());
      std::ranges::reverse(reversed);
      input = cell.alias == Alias::other_layout
                  ? Descriptor::dense(model.dtype(), model.shape(), reversed)
                  : describe(model, *cell.destination).value_or(model.descriptor());
    }
    const Arena& arena =
        arenas.emplace_back(std::max(input.extent().size(), destination->extent().size()));
    const std::int64_t start = start_of(*cell.destination, result.dtype());
    Floats old = counting(result.size());
    for (float& value : old) value = std::fmod(value, 3.0F);
    placed.outputs[cell.output].destination =
        arena.put(*destination, start,
                  cell.request == Request::accumulate
                      ? Array::from_values(result.shape(), old).astype(result.dtype())
                      : Array());
    if (cell.alias != Alias::none) {
      placed.operands[cell.aliased_input] =
          arena.put(input, start + (cell.alias == Alias::shifted ? 2 * size_of(input.dtype()) : 0),
                    operands_[cell.aliased_input]);
    }
  }

  // So far all is on the CPU. The cell runs on copies of the arenas.
  for (const Arena& arena : arenas) {
    const Array first = bytes_in(arena.storage);
    const Array& copied = placed.memory.emplace_back(copy_of(first, test_device()), first).first;
    const auto move = [&](Array& array) {
      if (array && array.storage().data() == arena.storage.data())
        array = moved_to(copied.storage(), array);
    };
    for (Array& operand : placed.operands) move(operand);
    for (Output& output : placed.outputs) move(output.destination);
  }
  for (Array& operand : placed.operands) {
    if (operand && cell.frozen) operand = freeze(operand);
  }
  auto next = placed.operands.begin();
  placed.instance = instance_.with_operands([&](const Array& /*model*/) {
    while (!*next) ++next;
    return *next++;
  });
  return placed;
}

bool CellRunner::check(const Cell& cell, const Placed& placed, const std::string& kernel) {
  for (const auto& [bytes, first] : placed.memory) overwrite(bytes, first);
  std::unique_ptr<Context>& context = contexts_[{kernel, cell.precision, cell.threads}];
  if (!context) {
    Policy policy = policy_of(cell);
    policy.only = {kernel};
    context = std::make_unique<Context>(policy, Allocator(), nullptr, pool_);
  }
  const Context::Scope scope(*context);
  const Call call = placed.instance.call(placed.outputs);

  Explanation explanation;
  try {
    explanation = explain(call);
  } catch (const Error& error) {
    const bool declined =
        error.code() == ErrorCode::unsupported && !kernel.starts_with("reference");
    if (!declined) ADD_FAILURE() << to_string(cell) << " on " << kernel << ": " << error.what();
    coverage().note_declined(*instance_.op, kernel, error.what());
    return false;
  }
  SCOPED_TRACE(text(cell, "\n", explanation));

  Problem problem = problem_of(call, placed.operands, context->policy(), !pool_);
  std::map<Action, std::int64_t> actions;
  std::optional<Plan> plan;
  if (check_problem(problem)) {
    Planned planned = plan_by_hand(problem, placed.outputs, placed.operands);
    coverage().note_run(problem, planned.route);
    actions = std::move(planned.actions);
    plan = std::move(planned.route.plan);
  }
  const Array before = held_before(cell, placed);
  poison(context->reserve_scratch(explanation.scratch, test_device()));
  context->reset_stats();
  std::vector<Array> results(placed.outputs.size());
  invoke(call, results);

  const Stats& counted = context->stats();
  EXPECT_EQ(counted.direct, actions[Action::direct]);
  EXPECT_EQ(counted.in_place, actions[Action::in_place]);
  EXPECT_EQ(counted.copy_back, actions[Action::copy_back]);
  EXPECT_EQ(counted.add_back, actions[Action::add_back]);

  check_results(cell, placed, results, before, problem, plan);
  return true;
}

Array CellRunner::held_before(const Cell& cell, const Placed& placed) {
  const Output& output = placed.outputs[cell.output];
  if (output.request != Request::accumulate || !output.destination) return {};
  const Context::Scope uncounted(oracle());
  return copy(on_the_cpu(output.destination));
}

void CellRunner::check_results(const Cell& cell, const Placed& placed,
                               const std::vector<Array>& results, const Array& before,
                               const Problem& problem, const std::optional<Plan>& plan) {
  // Each piece of memory as it is now, and as it should be outside the destinations.
  std::vector<std::pair<Array, Array>> untouched;
  untouched.reserve(placed.memory.size());
  for (const auto& [bytes, first] : placed.memory)
    untouched.emplace_back(on_the_cpu(bytes), copy_of(first, {}));
  for (int i = 0; i < std::ssize(results); ++i) {
    const Array& destination = placed.outputs[i].destination;
    if (placed.outputs[i].request == Request::skip || !expected_[i]) {
      EXPECT_FALSE(results[i]);
      continue;
    }
    EXPECT_EQ(results[i].shape(), expected_[i].shape());
    EXPECT_EQ(results[i].dtype(), expected_[i].dtype());
    EXPECT_EQ(results[i].device(), test_device());
    if (::testing::Test::HasFailure()) return;
    EXPECT_TRUE(destination ? results[i].data() == destination.data()
                            : results[i].descriptor().is_strided());
    const Array result = on_the_cpu(results[i]);
    const Array held = i == cell.output ? before : Array();
    const auto wrong =
        plan && (is_floating(result.dtype()) || problem.op->quantizes)
            ? expectation_->mismatch(problem, *plan, i, values_of<double>(result),
                                     held ? values_of<double>(held) : std::vector<double>())
            : wrong_integers(result, expected_[i], held);
    EXPECT_FALSE(wrong) << problem.output_name(i) << ": " << wrong.value_or("");
    EXPECT_TRUE(padding_is_zero(result));
    for (std::size_t piece = 0; piece < untouched.size(); ++piece) {
      if (placed.memory[piece].first.data() != results[i].storage().data()) continue;
      const auto& [now, wanted] = untouched[piece];
      const std::int64_t handle = result.data() - result.storage().data();
      for (const std::int64_t byte : bytes_of(result.descriptor()))
        wanted.mutable_data()[handle + byte] = now.data()[handle + byte];
    }
  }
  for (const auto& [now, wanted] : untouched) {
    EXPECT_EQ(std::memcmp(now.data(), wanted.data(), now.size()), 0)
        << "a byte outside the destinations changed";
  }
}

void CellRunner::check_engine(const Cell& cell, const Placed& placed) {
  SCOPED_TRACE(text("through an engine: ", cell));
  for (const auto& [bytes, first] : placed.memory) overwrite(bytes, first);
  if (!engine_) engine_.emplace(graph_of(instance_, expected_), policy_of(cell));
  std::vector<Array> inputs = placed.operands;
  std::erase_if(inputs, [](const Array& input) { return !input; });
  std::vector<Output> outputs;
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    if (expected_[i]) outputs.push_back(placed.outputs[i]);
  }
  const Array before = held_before(cell, placed);
  const FreshContext context({.device = test_device()});
  std::vector<Array> given(outputs.size());
  engine_->run(inputs, outputs, given);

  // A destination that overlaps an input, other than exactly, is written only once the inputs are
  // read.
  const Output& output = placed.outputs[cell.output];
  const bool overlaps = output.destination && cell.alias != Alias::none &&
                        share_a_byte(output.destination, placed.operands[cell.aliased_input]);
  if (overlaps && output.request == Request::accumulate) {
    EXPECT_EQ(stats().add_back, 1);
  } else if (output.request != Request::accumulate) {
    EXPECT_EQ(stats().add_back, 0);
    EXPECT_TRUE(!overlaps || cell.alias != Alias::shifted || output.request == Request::skip ||
                stats().copy_back > 0);
  }

  std::vector<Array> results(expected_.size());
  for (std::size_t i = 0, next = 0; i < expected_.size(); ++i) {
    if (expected_[i]) results[i] = given[next++];
  }
  // The tolerance depends on the plan, which is the one for a call into new arrays.
  const std::vector<Output> fresh(expected_.size());
  Problem problem = problem_of(placed.instance.call(fresh), placed.operands, policy_of(cell));
  std::optional<Plan> plan;
  if (check_problem(problem)) plan = Ranking::guess(problem).build_best(problem).plan;
  check_results(cell, placed, results, before, problem, plan);
}

bool CellRunner::run(const Cell& cell) {
  const std::optional<Placed> placed = place(cell);
  if (!placed) return false;
  if (cell.through_engine) {
    check_engine(cell, *placed);
    return true;
  }

  current_stream(test_device());  // Its kernels come with its first use.
  // Some kernels are candidates for a problem that does not suit them only if the policy names
  // them.
  Policy policy = policy_of(cell);
  // The GPU check narrows the matrix to one family for its slow sanitizer.
  const std::string& family = test_family();
  for (const Kernel* kernel : kernels_of(instance_.op->name)) {
    if (family.empty() || kernel->name.starts_with(family + "."))
      policy.only.push_back(kernel->name);
  }
  Problem problem = problem_of(placed->instance.call(placed->outputs), placed->operands, policy);
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    if (expected_[i]) problem.outputs[i].spec = Spec{expected_[i].dtype(), expected_[i].shape()};
    if (!expected_[i] || expected_[i].size() == 0)
      problem.outputs[i] = {.request = Request::skip, .spec = problem.outputs[i].spec};
  }
  // No kernel is ever asked about a call whose results are all skipped.
  if (std::ranges::all_of(problem.outputs,
                          [](const auto& output) { return output.request == Request::skip; })) {
    EXPECT_TRUE(check(cell, *placed, "reference"));
    return true;
  }
  bool taken = false;
  Ranking ranking = Ranking::guess(problem);
  ranking.list_all(problem);
  for (const Ranking::Place& entry : ranking.places) {
    if (::testing::Test::HasFailure()) return true;
    if (!family.empty() && !entry.candidate.kernel->name.starts_with(family + ".")) continue;
    EXPECT_FALSE(entry.is_broken()) << to_string(cell) << ": " << entry.failure->what();
    taken = check(cell, *placed, to_string(entry.candidate)) || taken;
  }
  // A GPU has no reference to fall back on, and only f64 may find no kernel there.
  EXPECT_TRUE(taken || has_f64(operands_) || has_f64(expected_))
      << "no kernel takes " << to_string(cell);
  return true;
}

}  // namespace opweave::testing
