#include "engine/run.hpp"

#include <algorithm>

#include "graph/ir/encoding.hpp"
#include "graph/sizes/arithmetic.hpp"
#include "ops/inference.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/transfer.hpp"

namespace opweave::graph {
namespace {

/// A later stage had to be traced, and on the way there the body did not record again the stages
/// that had run. Their results are then of no use to the new trace.
struct Diverged : Error {
  Diverged() : Error(ErrorCode::internal, "the graph's body took another way") {}
};

/// Copies a value that control flow has made on the CPU, such as a loop's counter, without waiting
/// for the stream. CUDA has read such pageable memory by the time that the call returns.
Array sent_to(Device device, const Array& array) {
  const Descriptor& given = array.descriptor();
  const Array result = ContextState::current().memory.allocate(
      given.strided_like(given.dtype(), given.shape()), device);
  transfer(array, result, {.blocking = device == Device{}});
  return result;
}

double bytes_in(const Array& array) {
  return array ? static_cast<double>(array.descriptor().extent().size()) : 0;
}

}  // namespace

/// Runs the subgraphs of one stage's control flow.
class Run::Subgraphs final : public ControlFlow::Runner {
 public:
  Subgraphs(const Run& outer, Stage& stage)
      : request_(outer.request()), stage_(stage), control_(*stage.optimized->trace.control) {
    for (const int slot : control_.captures) inputs_.push_back(outer.array(slot));
  }

  Subgraphs(const Subgraphs&) = delete;
  Subgraphs& operator=(const Subgraphs&) = delete;
  ~Subgraphs() { request_.budget.hold(-collected_); }

  void expect_runs(std::int64_t count) override { request_.budget.expect_trips(count); }

  std::vector<Array> run(int body, std::span<const Array> arguments) override {
    request_.budget.take_trip();
    hold_what_is_collected(arguments);
    const Device device = request_.shared.policy().device;
    inputs_.resize(control_.captures.size());
    for (const Array& argument : arguments)
      inputs_.push_back(!argument || argument.device() == device ? argument
                                                                 : sent_to(device, argument));
    run_.perform({request_, control_.subgraphs.at(body), stage_.successors[body], inputs_});
    for (const Array& output : run_.outputs)
      if (output) last_outputs_.emplace_back(output.data(), bytes_in(output));
    return std::exchange(run_.outputs, {});
  }

  std::vector<Spec> infer(int body, std::span<const Spec> arguments) override {
    inputs_.resize(control_.captures.size());
    for (const Spec& argument : arguments) inputs_.push_back(stand_in(argument));
    run_.perform({request_,
                  control_.subgraphs.at(body),
                  stage_.successors[body],
                  inputs_,
                  {},
                  Goal::layouts,
                  false});
    std::vector<Spec> specs;
    specs.reserve(run_.layouts.size());
    for (const Descriptor& layout : run_.layouts) specs.push_back({layout.dtype(), layout.shape()});
    return specs;
  }

 private:
  /// An output of the last trip that this one does not get is a scan output, which a loop keeps.
  void hold_what_is_collected(std::span<const Array> arguments) {
    for (const auto& [data, bytes] : last_outputs_) {
      const auto is_it = [place = data](const Array& a) { return a && a.data() == place; };
      if (std::ranges::any_of(arguments, is_it)) continue;
      collected_ += bytes;
      request_.budget.hold(bytes);
    }
    last_outputs_.clear();
  }

  EngineRequest& request_;
  Stage& stage_;
  const ControlStep& control_;
  std::vector<Array> inputs_;
  Run run_;
  std::vector<std::pair<const std::byte*, double>> last_outputs_;
  double collected_ = 0;
};

const Array& Run::array(int slot) const {
  const auto inputs = static_cast<int>(task_->inputs.size());
  return slot < inputs ? task_->inputs[slot] : slots_[slot - inputs].array;
}

const Descriptor& Run::descriptor(int slot) const {
  const auto inputs = static_cast<int>(task_->inputs.size());
  return slot < inputs ? task_->inputs[slot].descriptor() : slots_[slot - inputs].descriptor;
}

Array Run::values(int slot) {
  if (!task_->has_values) throw NeedsValues();
  if (const auto known = values_.find(slot); known != values_.end()) return known->second;
  // A slot that the stages before have released is read only by a body that has not repeated them.
  if (!array(slot)) throw Diverged();
  return values_[slot] = plain_on_cpu(array(slot));
}

Alternatives& Run::alternatives() const {
  return path_.empty() ? task_->first_stage : path_.back().stage->successors.back();
}

void Run::restart() {
  slots_.clear();
  first_arrival_ = 0;
  path_.clear();
  values_.clear();
  digests_.clear();
  symbols_.clear();
}

void Run::clear() {
  restart();
  outputs.clear();
  gathered_operands_.clear();
  requests_with_state_.clear();
  allocated_.clear();
}

bool Run::bind(const Trace& trace) {
  if (std::ssize(trace.arrivals) != slot_count() - first_arrival_) return false;
  given_symbols_ = symbols_;
  for (int slot = first_arrival_; const std::optional<Type>& type : trace.arrivals) {
    const Descriptor& given = descriptor(slot++);
    if (!type && !given) continue;
    if (!type || !given || type->dtype != given.dtype() || type->shape.size() != given.rank())
      return false;
    for (int axis = 0; axis < given.rank(); ++axis) {
      const SizeExpression* const symbol = type->shape[axis].expression();
      const std::int64_t size = given.shape()[axis];
      // The symbols were numbered in this order, so one that is not bound yet is the next.
      if (symbol != nullptr && symbol->symbol == std::ssize(given_symbols_))
        given_symbols_.push_back(size);
      if (size !=
          (symbol != nullptr ? given_symbols_[symbol->symbol] : type->shape[axis].example()))
        return false;
    }
  }
  given_symbols_.resize(trace.symbols.size());
  if (!task_->has_values) return trace.read_sizes.empty() && trace.read_values.empty();

  for (const auto& [slot, symbols] : trace.read_sizes) {
    if (descriptor(slot).size() != symbols.count) return false;
    std::ranges::transform(elements_of(values(slot)), given_symbols_.begin() + symbols.first,
                           &Size::example);
  }
  return std::ranges::all_of(trace.read_values, [&](const auto& read) {
    if (!digests_.contains(read.first)) digests_[read.first] = digest_of(values(read.first));
    return digests_[read.first] == read.second;
  });
}

Run::Match Run::find() {
  const Alternatives list = request().read(alternatives());
  if (!list) return {};
  for (const std::shared_ptr<Stage>& stage : *list) {
    if (!bind(stage->optimized->trace)) continue;
    describe(stage->optimized->trace);
    if (auto bound = request().find_program(*stage, arrays_.signature, given_symbols_))
      return {stage, std::move(bound)};
  }
  for (const std::shared_ptr<Stage>& stage : *list) {
    if (Match match = match_for(stage); match.stage) return match;
  }
  return {};
}

Run::Match Run::match_for(const std::shared_ptr<Stage>& stage) {
  if (!bind(stage->optimized->trace)) return {};
  std::optional<std::vector<Size>> symbols = solve(*stage->optimized, given_symbols_);
  if (!symbols) return {};
  describe(stage->optimized->trace);
  return {stage, nullptr, *std::move(symbols)};
}

const Types* Run::earlier_arrivals() const {
  return retraced_ < path_.size() ? &path_[retraced_].stage->optimized->trace.arrivals : nullptr;
}

int Run::advance(Trace stage) {
  if (retraced_ < path_.size()) {
    if (identity_of(stage) != path_[retraced_].stage->optimized->identity) throw Diverged();
    return path_[retraced_++].slots;
  }
  Match match = match_for(request().add_stage(alternatives(), std::move(stage), *compiling_));
  if (!match.stage) fail(ErrorCode::internal, "a trace does not hold for its own inputs");
  const Context::Scope scope(request().caller);
  pass(std::move(match));
  ++retraced_;
  return slot_count();
}

// The body has to be called from its start. The stages that have run are not run again: the body
// only records them once more on its way, and gets their results.
Run::Match Run::trace() {
  const EngineRequest::CompilerHold hold(request());
  if (Match match = find(); match.stage) return match;
  std::shared_ptr<Stage> last;
  while (!last) {
    const bool is_from_the_start = path_.empty();
    const Compiling compiling(request().contexts(), request().shared.policy().device);
    compiling_ = &compiling;
    retraced_ = 0;
    try {
      Trace stage = graph::trace(task_->graph, request().snapshot().weights,
                                 static_cast<int>(task_->inputs.size()), *this);
      if (retraced_ < path_.size()) throw Diverged();
      last = request().add_stage(alternatives(), std::move(stage), compiling);
    } catch (const Diverged&) {
      if (is_from_the_start) throw;
      hold_slots(-held_);
      restart();
    }
  }
  Match match = match_for(last);
  if (!match.stage) fail(ErrorCode::internal, "a trace does not hold for its own inputs");
  return match;
}

std::vector<Array> Run::run_control_flow(Stage& stage) {
  const ControlStep& control = *stage.optimized->trace.control;
  const SharedState& shared = request().shared;
  std::vector<Array> operands;
  operands.reserve(control.operands.size());
  for (const int slot : control.operands) operands.push_back(slot < 0 ? Array() : array(slot));
  Subgraphs subgraphs(*this, stage);
  std::vector<Array> results = control.interpret(operands, subgraphs);
  for (Array& result : results) {
    if (!result) continue;
    if (result.device() != shared.policy().device) result = sent_to(shared.policy().device, result);
    // A loop of no trips gives back its operands. A state under two names could not be updated in
    // place.
    const auto is_result = [&](const SharedState::Update& update) {
      return task_->inputs[update.input] && task_->inputs[update.input].data() == result.data();
    };
    if (is_main_graph() && std::ranges::any_of(shared.state(), is_result)) result = copy(result);
  }
  return results;
}

void Run::hold_slots(double bytes) {
  held_ += bytes;
  request().budget.hold(bytes);
}

void Run::pass(Match match) {
  if (!task_->has_values) {
    make_program(match);
    throw NeedsValues();
  }
  execute(match);
  const Trace& trace = match.stage->optimized->trace;
  symbols_.resize(trace.symbols.size());
  for (std::size_t i = 0; i < symbols_.size(); ++i)
    symbols_[i] = match.bound->compiled->symbols[i].example();
  const auto keep = [&](const std::vector<Array>& arrays) {
    for (const Array& result : arrays) {
      slots_.push_back({result, result.descriptor()});
      hold_slots(bytes_in(result));
    }
  };
  gathered_operands_.clear();
  keep(std::exchange(outputs, {}));
  first_arrival_ = slot_count();
  if (trace.control) keep(run_control_flow(*match.stage));
  for (const int slot : trace.released) {
    if (slot >= std::ssize(task_->inputs))
      hold_slots(-bytes_in(std::exchange(slots_[slot - task_->inputs.size()].array, {})));
  }
  path_.push_back({std::move(match.stage), slot_count()});
}

void Run::allocate_outputs(Match& match) {
  const Function& function = match.stage->optimized->graph->function;
  if (match.bound) match.symbols = match.bound->compiled->symbols;
  for (const ValueId output : function.outputs) {
    Shape shape;
    for (const Size& size : function.type(output).shape)
      shape.push_back(substitute(size, match.symbols).example());
    allocated_.push_back(into((*task_->allocate)(static_cast<int>(allocated_.size()),
                                                 {function.type(output).dtype, shape})));
  }
  const SharedState& shared = request().shared;
  check_arrays(shared.graph(), shared.policy().device, task_->inputs, allocated_);
  describe(match.stage->optimized->trace);
  match.bound = request().find_program(*match.stage, arrays_.signature, given_symbols_);
}

void Run::finish(Match match) {
  const Function& function = match.stage->optimized->graph->function;
  if (is_main_graph()) request().shared.note_outputs(function, path_.empty());
  if (task_->allocate != nullptr) allocate_outputs(match);
  if (task_->goal == Goal::outputs) return execute(match);
  if (task_->goal == Goal::layouts) {
    layouts =
        request().preferred_layouts(*match.stage, arrays_.signature,
                                    match.bound ? match.bound->compiled->symbols : match.symbols);
    return;
  }
  make_program(match);
  visit(match);
}

void Run::perform(const Task& task) {
  task_ = &task;
  clear();
  held_ = 0;
  for (;;) {
    Match match = find();
    if (!match.stage) match = trace();
    if (match.stage->optimized->trace.is_last) {
      finish(std::move(match));
      return hold_slots(-held_);
    }
    pass(std::move(match));
  }
}

}  // namespace opweave::graph
