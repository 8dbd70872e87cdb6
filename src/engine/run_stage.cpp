// The part of Run that takes one stage from its arrays to its results.

#include <algorithm>

#include "engine/run.hpp"
#include "graph/ir/interpreter.hpp"
#include "plan/backends.hpp"

namespace opweave::graph {
namespace {

/// The most times that one stage starts again with the next candidate after a plan has failed.
constexpr int kMostRecoveries = 16;

/// Makes this thread's kernels run on a pool for its lifetime.
class OnThreadPool {
 public:
  explicit OnThreadPool(ThreadPool* pool) : previous_(use_thread_pool(pool)) {}
  OnThreadPool(const OnThreadPool&) = delete;
  OnThreadPool& operator=(const OnThreadPool&) = delete;
  ~OnThreadPool() { use_thread_pool(previous_); }

 private:
  ThreadPool* previous_;
};

/// Says which of the caller's old values the steps before `failed` have changed. It is empty for a
/// program that changes none.
std::string changes_before(const Step* failed, const Compiled& compiled,
                           const std::vector<std::string>& input_names) {
  const auto& [signature, given_symbols, symbols, program] = compiled;
  if (!program.first_update) return {};
  std::vector<std::string> changed;
  for (const Step* step = &program.steps[*program.first_update]; step < failed; ++step) {
    for (const Place& place : step->outputs) {
      if (!changes_old_values(program, signature, place)) continue;
      const int output = program.buffers[place.buffer].index;
      const int input = signature.aliasing.empty() ? -1 : signature.aliasing[output].input;
      const std::string name = input >= 0 && !input_names[input].empty()
                                   ? text("'", input_names[input], "'")
                                   : text("the destination of output ", output);
      if (std::ranges::count(changed, name) == 0) changed.push_back(name);
    }
  }
  return changed.empty() ? "; the run had changed no state"
                         : text("; the run had already changed ", join(changed));
}

[[noreturn]] void rethrow(const Compiled& compiled, const StepFailure& failure,
                          const std::vector<std::string>& input_names) {
  const auto& [step, error] = failure;
  std::string place;
  if (step->node >= 0) {
    const Node& node = compiled.program.function->nodes[step->node];
    const bool names_itself =
        node.op == nullptr || std::string_view(error.what()).starts_with(node.op->name + ":");
    place = text(node.name.empty() ? "" : text("in '", node.name, "': "),
                 names_itself ? "" : node.op->name + ": ");
  }
  fail(error.code(), place, error.what(), changes_before(step, compiled, input_names));
}

/// Verify mode: runs the optimized function eagerly, so that each call is checked against the
/// reference.
void check_each_call(const EngineRequest& request, const Compiled& compiled,
                     std::span<const Array> inputs) {
  const Function& function = *compiled.program.function;
  Policy policy = request.shared.policy();
  const Stream stream = current_stream(std::exchange(policy.device, {}));
  policy.strict = false;
  Context context(policy, ContextState::current().memory.on_gpus_only(), {},
                  request.shared.options().thread_pool);
  context.set_stream(stream);
  const Context::Scope scope(context);
  const Leaves leaves = [&](const Value& leaf) {
    return leaf.is_constant ? request.snapshot().weights.values(function.constants[leaf.index])
                            : inputs[leaf.index];
  };
  Interpreter(function, leaves, compiled.symbols).outputs();
}

/// Puts the caller's destinations and new arrays into `outputs`.
void place_outputs(const Program& program, std::span<const Output> given, Device device,
                   std::vector<Array>& outputs) {
  if (!given.empty() && given.size() != program.outputs.size()) {
    fail(ErrorCode::invalid_argument, "run: got ", given.size(), " places for outputs, expected ",
         program.outputs.size());
  }
  const auto is_skipped = [&](std::size_t i) {
    return !given.empty() && given[i].request == Request::skip;
  };
  outputs.assign(program.outputs.size(), {});
  // A row-major destination is not in the signature, so its dtype and shape are checked here.
  for (int i = 0; i < std::ssize(given); ++i) {
    if (is_skipped(i) || !given[i].destination) continue;
    outputs[i] = given[i].destination;
    check_destination({}, i, outputs[i].descriptor(),
                      {program.outputs[i].dtype(), program.outputs[i].shape()});
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] && !is_skipped(i))
      outputs[i] = ContextState::current().memory.allocate(program.outputs[i], device);
  }
}

[[noreturn]] void refuse_state(const SharedState& shared, int input, const std::string& reason) {
  fail(ErrorCode::unsupported, "the state '", shared.graph().inputs[input].name,
       "' cannot be updated in place: ", reason);
}

}  // namespace

void Run::add_state_to_requests(const Trace& trace) {
  const SharedState& shared = request().shared;
  const Function& function = trace.function;
  requests_with_state_.assign(requests_.begin(), requests_.end());
  if (requests_.empty()) requests_with_state_.resize(function.outputs.size());
  for (const auto& [output, input] : shared.state()) {
    const std::string& name = shared.graph().inputs[input].name;
    if (output >= std::ssize(requests_with_state_) || output >= std::ssize(function.outputs))
      fail(ErrorCode::invalid_argument, "state: there is no output ", output, " for '", name, "'");
    const Array& state = task_->inputs[input];
    if (!state)
      fail(ErrorCode::invalid_argument, "the state '", name, "' is missing, expected an array");
    const Value& value = function.values[function.outputs[output]];
    if (value.origin == Value::Origin::input &&
        trace.operands[value.index] >= std::ssize(task_->inputs)) {
      refuse_state(
          shared, input,
          "its new value comes from control flow, or from before a size that depends on data");
    }
    if (!task_->has_values) continue;
    if (state.is_read_only() && state.size() > 0)
      fail(ErrorCode::read_only, "the state '", name,
           "' is read-only, expected an array to update");
    Output& place = requests_with_state_[output];
    if (place.request != Request::write ||
        (place.destination && (place.destination.data() != state.data() ||
                               place.destination.descriptor() != state.descriptor()))) {
      fail(ErrorCode::invalid_argument, "run: output ", output, " updates the state '", name,
           "', expected no other destination or request for it");
    }
    place.destination = state;
  }
  requests_ = requests_with_state_;
}

void Run::describe(const Trace& trace) {
  const SharedState& shared = request().shared;
  operands_ = task_->inputs;
  if (!path_.empty()) {
    gathered_operands_.clear();
    for (const int slot : trace.operands) gathered_operands_.push_back(array(slot));
    operands_ = gathered_operands_;
  }
  requests_ = !trace.is_last       ? std::span<const Output>()
              : allocated_.empty() ? task_->given
                                   : allocated_;
  const bool has_state = trace.is_last && !shared.state().empty() && is_main_graph();
  if (has_state) add_state_to_requests(trace);
  arrays_.describe(operands_, requests_);
  Signature& signature = arrays_.signature;
  if (!has_state || task_->has_values) return;
  // Inputs that stand for their shapes have no addresses to compare.
  signature.aliasing.resize(requests_.size());
  for (const auto& [output, input] : shared.state())
    signature.aliasing[output] = {Aliasing::Kind::exact, input};
}

std::vector<std::string> Run::operand_names(const Trace& trace) const {
  std::vector<std::string> names;
  for (const int slot : trace.operands) {
    const bool is_named = is_main_graph() && slot < std::ssize(task_->inputs);
    names.push_back(is_named ? task_->graph.inputs[slot].name : "");
  }
  return names;
}

void Run::make_program(Match& match) {
  if (match.bound) return;
  match.bound =
      request().lower(*match.stage, {arrays_.signature, given_symbols_, match.symbols, {}});
  if (match.stage->optimized->trace.is_last && is_main_graph()) {
    const Program& program = match.bound->compiled->program;
    const std::map<int, std::string>& copied = program.copied_back;
    for (const auto& [output, input] : request().shared.state()) {
      const Descriptor& updated = program.outputs[output];
      if (const Descriptor& old = task_->inputs[input].descriptor();
          old.dtype() != updated.dtype() || old.shape() != updated.shape()) {
        refuse_state(request().shared, input,
                     text("its new value is ", updated.dtype(), updated.shape(),
                          ", and the old one is ", old.dtype(), old.shape()));
      }
      if (copied.contains(output)) refuse_state(request().shared, input, copied.at(output));
    }
  }
  request().add_program(alternatives(), *match.stage, match.bound);
}

std::span<double> Run::visit(const Match& match) {
  std::vector<Visit>* const visits = request().visits;
  if (visits == nullptr) return {};
  const Trace& trace = match.stage->optimized->trace;
  auto found = std::ranges::find(*visits, match.bound, &Visit::bound);
  if (found == visits->end())
    found = visits->insert(found,
                           {match.bound, operand_names(trace), trace.is_last && is_main_graph()});
  if (request().is_timed && found->seconds.empty()) {
    found->seconds.assign(match.bound->compiled->program.steps.size(),
                          std::numeric_limits<double>::infinity());
  }
  return found->seconds;
}

void Run::execute(Match& match) {
  const SharedState& shared = request().shared;
  const Device device = shared.policy().device;
  const OnThreadPool threads(shared.options().thread_pool.get());
  for (int attempt = 0;; ++attempt) {
    make_program(match);
    const Compiled& compiled = *match.bound->compiled;
    const Program& program = compiled.program;
    request().budget.expect_room(program.run_bytes);
    request().budget.spend(program.operations);
    place_outputs(program, requests_, device, outputs);
    if (shared.policy().verify) check_each_call(request(), compiled, operands_);
    try {
      return request().executor.run(match.bound, device, operands_, outputs, request().options,
                                    visit(match));
    } catch (const StepFailure& failure) {
      const std::vector<std::string> names = operand_names(match.stage->optimized->trace);
      if (!failure.step->choice || !is_plan_failure(failure.error) || attempt == kMostRecoveries)
        rethrow(compiled, failure, names);
      request().give_up_on(*match.stage, *match.bound, *failure.step, failure.error);
      if (program.first_update && failure.step >= &program.steps[*program.first_update])
        rethrow(compiled, failure, names);
      match.symbols = compiled.symbols;
    }
    match.bound = nullptr;
  }
}

}  // namespace opweave::graph
