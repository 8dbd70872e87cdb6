#include "graph/family.hpp"

#include <algorithm>

#include "core/names.hpp"
#include "graph/encoding.hpp"
#include "graph/engine_cache.hpp"
#include "graph/lowering.hpp"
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

/// Makes one of a family's contexts current, on the caller's stream, in which its arrays are ready.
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

Family::Family(Graph graph, const Policy& policy, const EngineOptions& options)
    : graph_(std::move(graph)),
      options_(options),
      planning_(policy, {}, options.store),
      folding_({.threads = planning_.policy().threads, .cache_dir = ""}) {
  check(graph_);
  expect_option("Engine", options.max_programs > 0, "max_programs", options.max_programs,
                "at least 1");
  const InContext folding(folding_, policy.device);
  for (const auto& [name, values] : std::exchange(graph_.weights, {})) weights_.set(name, values);
}

std::shared_ptr<const Runnable> Family::lookup(const Signature& signature,
                                               std::span<const Array> inputs) {
  const auto has_its_value = [&](const std::pair<const int, std::string>& read) {
    return !inputs.empty() && digest_of(inputs[read.first]) == read.second;
  };
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    const Compiled& compiled = *entry.runnable->compiled;
    if (compiled.signature != signature ||
        !std::ranges::all_of(compiled.trace.read_inputs, has_its_value))
      continue;
    entry.last_used = ++clock_;
    return entry.runnable;
  }
  return nullptr;
}

Family::Prepared Family::prepare(const Signature& signature, std::span<const Array> inputs,
                                 const ContextState& engine, Stats& stats) {
  Specs specs;
  for (const auto& [descriptor, alignment] : signature.inputs) {
    specs.push_back(descriptor ? std::optional(Spec{descriptor.dtype(), descriptor.shape()})
                               : std::nullopt);
  }
  if (std::optional<Prepared> known = std::exchange(inferred_, std::nullopt);
      known && known->trace.inputs == specs && known->trace.read_inputs.empty()) {
    return std::move(*known);
  }
  Trace traced = trace(graph_, weights_, specs, inputs);
  Optimized result = optimized(traced, weights_, engine, stats);
  std::set<std::string> fixed = traced.read_weights;
  for (const int number : result.read_constants) {
    if (const Constant& constant = traced.function.constants[number]; !constant.literal)
      fixed.insert(constant.weight);
  }
  return {std::move(traced), std::move(result.function), std::move(fixed)};
}

std::shared_ptr<const Compiled> Family::compile(const Signature& signature,
                                                std::span<const Array> inputs, Stats& stats) {
  const InContext planning(planning_, policy().device);
  ContextState& engine = ContextState::current();
  const InContext folding(folding_, policy().device);
  auto [traced, function, fixed] = prepare(signature, inputs, engine, stats);
  Program program = make_program(std::move(function), signature, engine, stats);
  return std::make_shared<Compiled>(signature, std::move(traced), std::move(program),
                                    std::move(fixed));
}

std::vector<Descriptor> Family::infer(const Signature& signature, std::span<const Array> inputs) {
  Stats& stats = ContextState::current().stats;
  const std::scoped_lock building(building_);
  const InContext planning(planning_, policy().device);
  ContextState& engine = ContextState::current();
  const InContext folding(folding_, policy().device);
  const Prepared& prepared = inferred_.emplace(prepare(signature, inputs, engine, stats));
  return preferred_layouts(prepared.function, signature, engine, stats);
}

std::shared_ptr<const Runnable> Family::find(const Signature& signature,
                                             std::span<const Array> inputs) {
  if (auto known = lookup(signature, inputs)) return known;
  const std::scoped_lock building(building_);
  if (auto known = lookup(signature, inputs)) return known;

  Stats& stats = ContextState::current().stats;
  auto runnable = std::make_shared<Runnable>(compile(signature, inputs, stats));
  {
    const InContext folding(folding_, policy().device);
    runnable->forms =
        forms_.bind(runnable->compiled->program, weights_, mutex_, policy().device, stats);
  }
  Entry dropped;
  const std::scoped_lock lock(mutex_);
  if (std::ssize(entries_) >= options_.max_programs) {
    const auto oldest = std::ranges::min_element(entries_, {}, &Entry::last_used);
    dropped = std::move(*oldest);
    entries_.erase(oldest);
  }
  entries_.push_back({runnable, ++clock_});
  output_count_ = runnable->compiled->program.outputs.size();
  return runnable;
}

void Family::give_up_on(const Runnable& runnable, const Step& step, const Error& error) {
  const auto& [problem, key, entry] = *step.choice;
  const std::scoped_lock building(building_);
  PlanCache::shared().replace(key, entry, entry->after_failure(problem, error));
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_,
                [&](const Entry& e) { return e.runnable->compiled == runnable.compiled; });
}

Weights Family::checked_snapshots(const NamedArrays& given) {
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
    const bool is_fixed = std::ranges::any_of(programs(), [&](const auto& runnable) {
      return runnable->compiled->fixed_weights.contains(name);
    });
    if (is_fixed && digest_of(next.values(name)) != digest_of(weights_.values(name))) {
      reject(ErrorCode::invalid_argument, "has other values, and the graph was compiled for the ",
             "old ones; compile it again");
    }
  }
  return next;
}

void Family::refit(const NamedArrays& weights) {
  Stats& stats = ContextState::current().stats;
  const std::scoped_lock building(building_);
  const InContext folding(folding_, policy().device);
  inferred_.reset();
  Weights next = checked_snapshots(weights);
  std::vector<std::shared_ptr<const Runnable>> runnables = programs();
  for (std::shared_ptr<const Runnable>& runnable : runnables) {
    runnable = std::make_shared<Runnable>(
        runnable->compiled,
        forms_.bind(runnable->compiled->program, next, mutex_, policy().device, stats));
  }
  const std::scoped_lock lock(mutex_);
  std::swap(weights_, next);
  for (std::size_t i = 0; i < entries_.size(); ++i) entries_[i].runnable.swap(runnables[i]);
}

Weights Family::weights() const {
  const std::scoped_lock lock(mutex_);
  return weights_;
}

std::vector<std::string> Family::output_names() const {
  std::vector<std::string> names = graph_.outputs;
  const std::scoped_lock lock(mutex_);
  while (names.size() < output_count_) names.push_back(text("output", names.size()));
  return names;
}

std::vector<std::shared_ptr<const Runnable>> Family::programs() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Runnable>> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::runnable);
  return all;
}

std::int64_t Family::packed_bytes() {
  const std::scoped_lock building(building_);
  return forms_.bytes();
}

}  // namespace opweave::graph
