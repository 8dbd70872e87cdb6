#include "engine/shared_state.hpp"

#include <algorithm>

#include "core/names.hpp"
#include "engine/engine_cache.hpp"
#include "graph/ir/encoding.hpp"
#include "graph/lower/lower.hpp"
#include "opweave/extend/expect.hpp"

namespace opweave::graph {
namespace {

void check(const Graph& graph) {
  if (!graph.body) fail(ErrorCode::invalid_argument, "the graph has no body");
  const auto check_name = [](const std::string& name) {
    if (!is_utf8(name))
      fail(ErrorCode::invalid_argument, "the name '", printable(name), "' is not UTF-8");
  };
  for (const std::string& name : graph.outputs) check_name(name);
  for (const auto& [name, values] : graph.weights) check_name(name);
  std::set<std::string_view> names;
  for (const auto& [name, dtype, shape] : graph.inputs) {
    check_name(name);
    if (!names.insert(name).second)
      fail(ErrorCode::invalid_argument, "the graph has two inputs named '", name, "'");
    for (const Dimension& dimension : shape.value_or(std::vector<Dimension>())) {
      check_name(dimension.name);
      if (dimension.size < Dimension::kDynamic)
        fail(ErrorCode::shape, "the input '", name, "' has an axis of size ", dimension.size);
    }
  }
}

/// Makes one of the Compiler's contexts current. It is given the caller's stream, because that is
/// the stream in which the caller's arrays are ready.
class InContext {
 public:
  InContext(Context& context, Device device) : stream_(current_stream(device)), scope_(context) {
    if (stream_.is_capturing()) {
      fail(ErrorCode::invalid_argument, "the stream is being captured, and the engine has not run ",
           "with these arrays; make the same run once before the capture");
    }
    context.set_stream(stream_);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() { Context::current().trim(); }

 private:
  Stream stream_;
  Context::Scope scope_;
};

}  // namespace

SharedState::Compiler::Compiler(const Policy& policy, const EngineOptions& options)
    : planning(policy, {}, options.store, options.thread_pool),
      folding({.threads = planning.policy().threads, .cache_dir = ""}, {}, {},
              options.thread_pool) {}

class SharedState::Compilation {
 public:
  explicit Compilation(SharedState& shared)
      : stats(ContextState::current().stats),
        compiler(shared.compiler_, shared.policy_, shared.options_),
        planning_(compiler->planning, shared.policy_.device),
        engine_(ContextState::current()),
        folding_(compiler->folding, shared.policy_.device),
        shared_(shared) {}

  Prepared optimize(Trace traced, const Weights& weights) {
    Optimized result = optimized(traced, weights, compiler->extremes, engine_, stats);
    std::set<std::string> fixed = traced.read_weights;
    for (const int number : result.read_constants) {
      if (const Constant& constant = traced.function.constants[number]; !constant.literal)
        fixed.insert(constant.weight);
    }
    return {std::move(traced), std::move(result.function), std::move(fixed)};
  }

  std::vector<Descriptor> layouts_for(const Prepared& prepared, const Signature& signature) {
    return preferred_layouts(prepared.function, signature, engine_, stats);
  }

  std::shared_ptr<const Compiled> lower(Prepared prepared, const Signature& signature) {
    Program program = make_program(std::move(prepared.function), signature, engine_, stats);
    return std::make_shared<Compiled>(signature, std::move(prepared.trace), std::move(program),
                                      std::move(prepared.fixed_weights));
  }

  std::shared_ptr<const BoundProgram> bind(const std::shared_ptr<const Compiled>& compiled,
                                           Weights& weights) {
    return std::make_shared<BoundProgram>(
        compiled, compiler->forms.bind(compiled->program, weights, shared_.mutex_,
                                       shared_.policy_.device, stats));
  }

  /// The counters of the caller's context.
  Stats& stats;
  const ForkSafeState<Compiler>::Lock compiler;

 private:
  InContext planning_;
  ContextState& engine_;
  InContext folding_;
  SharedState& shared_;
};

SharedState::SharedState(Graph graph, const Policy& policy, const EngineOptions& options)
    : graph_(std::move(graph)), options_(options) {
  const ForkSafeState<Compiler>::Lock compiler(compiler_, policy, options);
  policy_ = compiler->planning.policy();
  check(graph_);
  expect_option("Engine", options.max_programs > 0, "max_programs", options.max_programs,
                "at least 1");
  const InContext folding(compiler->folding, policy.device);
  for (const auto& [name, values] : std::exchange(graph_.weights, {})) {
    InterruptScope::poll();
    weights_.set(name, values);
  }
}

std::shared_ptr<const BoundProgram> SharedState::lookup(const Signature& signature,
                                                        std::span<const Array> inputs) {
  // Taking a digest may call an operator, so the lock is given up for each one that is needed.
  std::map<int, std::string> digests;
  const auto lacks_digest = [&](const auto& read) { return !digests.contains(read.first); };
  std::unique_lock lock(mutex_);
  for (std::size_t i = 0; i < entries_.size();) {
    Entry& entry = entries_[i++];
    const std::map<int, std::string>& reads = entry.bound->compiled->trace.read_inputs;
    if (entry.bound->compiled->signature != signature || (inputs.empty() && !reads.empty()))
      continue;
    if (const auto unread = std::ranges::find_if(reads, lacks_digest); unread != reads.end()) {
      const int input = unread->first;
      lock.unlock();
      digests[input] = digest_of(inputs[input]);
      lock.lock();
      i = 0;
    } else if (std::ranges::includes(digests, reads)) {
      entry.last_used = ++clock_;
      return entry.bound;
    }
  }
  return nullptr;
}

SharedState::Prepared SharedState::prepare(Compilation& compilation, const Signature& signature,
                                           std::span<const Array> inputs) {
  Specs specs;
  for (const auto& [descriptor, alignment, request] : signature.inputs) {
    specs.push_back(descriptor ? std::optional(Spec{descriptor.dtype(), descriptor.shape()})
                               : std::nullopt);
  }
  if (std::optional<Prepared> known = std::exchange(compilation.compiler->inferred, std::nullopt);
      known && known->trace.inputs == specs && known->trace.read_inputs.empty()) {
    return std::move(*known);
  }
  return compilation.optimize(trace(graph_, weights_, specs, inputs), weights_);
}

std::vector<Descriptor> SharedState::infer(const Signature& signature,
                                           std::span<const Array> inputs) {
  Compilation compilation(*this);
  return compilation.layouts_for(
      compilation.compiler->inferred.emplace(prepare(compilation, signature, inputs)), signature);
}

std::shared_ptr<const BoundProgram> SharedState::find(const Signature& signature,
                                                      std::span<const Array> inputs) {
  if (auto known = lookup(signature, inputs)) return known;
  Compilation compilation(*this);
  if (auto known = lookup(signature, inputs)) return known;

  std::shared_ptr<const BoundProgram> bound = compilation.bind(
      compilation.lower(prepare(compilation, signature, inputs), signature), weights_);
  Entry dropped;
  const std::scoped_lock lock(mutex_);
  if (std::ssize(entries_) >= options_.max_programs) {
    const auto oldest = std::ranges::min_element(entries_, {}, &Entry::last_used);
    dropped = std::move(*oldest);
    entries_.erase(oldest);
  }
  entries_.push_back({bound, ++clock_});
  output_count_ = bound->compiled->program.outputs.size();
  return bound;
}

void SharedState::give_up_on(const BoundProgram& bound, const Step& step, const Error& error) {
  const auto& [problem, key, entry] = *step.choice;
  const ForkSafeState<Compiler>::Lock compiler(compiler_, policy_, options_);
  PlanCache::shared().replace(key, entry, entry->after_failure(problem, error));
  // Freeing a program's weights may call the application's code, such as a deleter, so that must
  // not happen before `mutex_` is unlocked.
  const std::vector<std::shared_ptr<const BoundProgram>> kept_alive = programs();
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const Entry& e) { return e.bound->compiled == bound.compiled; });
}

Weights SharedState::checked_snapshots(const NamedArrays& given) {
  Weights next = weights_;
  for (const auto& [name, weight] : given) {
    const auto reject = [&](ErrorCode code, const auto&... what) {
      fail(code, "refit: the weight '", name, "' ", what...);
    };
    if (!next.contains(name)) reject(ErrorCode::invalid_argument, "is none of the engine's");
    next.set(name, weight);
    const auto& [dtype, shape] = weights_.all().at(name).spec;
    if (weight.dtype() != dtype)
      reject(ErrorCode::dtype, "has dtype ", weight.dtype(), ", expected ", dtype);
    if (weight.shape() != shape)
      reject(ErrorCode::shape, "has shape ", weight.shape(), ", expected ", shape);
    const bool is_fixed = std::ranges::any_of(programs(), [&](const auto& bound) {
      return bound->compiled->fixed_weights.contains(name);
    });
    if (is_fixed && digest_of(next.values(name)) != digest_of(weights_.values(name))) {
      reject(ErrorCode::invalid_argument, "has other values, and the graph was compiled for the ",
             "old ones; compile it again");
    }
  }
  return next;
}

void SharedState::refit(const NamedArrays& weights) {
  Compilation compilation(*this);
  compilation.compiler->inferred.reset();
  Weights next = checked_snapshots(weights);
  std::vector<std::shared_ptr<const BoundProgram>> bound_programs = programs();
  for (std::shared_ptr<const BoundProgram>& bound : bound_programs) {
    std::shared_ptr<const Compiled> compiled = bound->compiled;
    if (!BoundsChecker(compiled->program.function, next, compilation.compiler->extremes)
             .assumptions_hold())
      compiled =
          compilation.lower(compilation.optimize(compiled->trace, next), compiled->signature);
    bound = compilation.bind(compiled, next);
  }
  const std::scoped_lock lock(mutex_);
  std::swap(weights_, next);
  for (std::size_t i = 0; i < entries_.size(); ++i) entries_[i].bound.swap(bound_programs[i]);
}

Weights SharedState::weights() const {
  const std::scoped_lock lock(mutex_);
  return weights_;
}

std::vector<std::string> SharedState::output_names() const {
  std::vector<std::string> names = graph_.outputs;
  const std::scoped_lock lock(mutex_);
  while (names.size() < output_count_) names.push_back(text("output", names.size()));
  return names;
}

std::vector<std::shared_ptr<const BoundProgram>> SharedState::programs() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const BoundProgram>> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::bound);
  return all;
}

std::int64_t SharedState::packed_bytes() {
  return ForkSafeState<Compiler>::Lock(compiler_, policy_, options_)->forms.bytes();
}

}  // namespace opweave::graph
