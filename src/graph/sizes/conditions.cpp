#include "graph/sizes/conditions.hpp"

#include <algorithm>
#include <atomic>

#include "graph/sizes/inference.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

constinit thread_local SizeScope* innermost = nullptr;

std::uint64_t next_trace() {
  static std::atomic<std::uint64_t> count = 0;
  return ++count;
}

Types results_for(SizedCall call, std::span<const Size> symbols) {
  call.sizes = substitute(std::move(call.sizes), symbols);
  call.options = with_sizes(*call.op, call.options, call.sizes);
  for (std::optional<Type>& input : call.inputs) {
    if (input) input->shape = substitute(input->shape, symbols);
  }
  return infer_types(call);
}

bool holds(const Conditions::Inference& inference, std::span<Size> symbols, bool are_numbers) {
  const auto agree = [&](const Size& expected, const Size& actual) {
    const SizeExpression* const e = expected.expression();
    if (e == nullptr || e->kind != SizeExpression::Kind::symbol ||
        e->symbol < inference.first_symbol || e->symbol >= inference.end_symbol) {
      return substitute(expected, symbols) == actual;
    }
    symbols[e->symbol] = actual;
    return true;
  };
  const auto is_same_result = [&](const auto& expected, const auto& actual) {
    return expected && actual ? std::ranges::equal(expected->shape, actual->shape, agree)
                              : !expected && !actual;
  };
  const auto& [call, results, first_symbol, end_symbol] = inference;
  return are_numbers ? std::ranges::equal(results, infer_for(call, symbols), is_same_result)
                     : std::ranges::equal(results, results_for(call, symbols), is_same_result);
}

}  // namespace

bool Conditions::hold_for(std::span<Size> symbols) const {
  const bool are_numbers = std::ranges::none_of(symbols, &Size::expression);
  try {
    return std::ranges::all_of(inferences,
                               [&](const auto& i) { return holds(i, symbols, are_numbers); }) &&
           std::ranges::all_of(guards, [&](const Size& g) { return substitute(g, symbols) != 0; });
  } catch (const Error& error) {
    // An operator rejects these sizes. If the graph really calls it so, tracing will report that.
    if (error.code() == ErrorCode::out_of_memory) throw;
    return false;
  }
}

SizeScope::SizeScope(std::vector<Size> symbols)
    : outer_(std::exchange(innermost, this)),
      trace_(symbols.empty() ? next_trace() : symbols[0].expression()->trace),
      symbols_(std::move(symbols)) {}

SizeScope::~SizeScope() { innermost = outer_; }

SizeScope& SizeScope::of(const Size& size) {
  for (SizeScope* scope = innermost; scope != nullptr; scope = scope->outer_) {
    if (scope->owns(size)) return *scope;
  }
  fail(ErrorCode::invalid_argument,
       "a symbolic size was used outside the call of its graph's body");
}

void SizeScope::check_current(const Sizes& sizes) {
  for (const Size& size : sizes) {
    if (!size.number() && &of(size) != innermost)
      fail(ErrorCode::invalid_argument, "got a size of another graph, expected one of this graph");
  }
}

Size SizeScope::add_symbol(std::int64_t example, bool may_be_negative) {
  return symbols_.emplace_back(
      make_symbol(trace_, static_cast<int>(symbols_.size()), example, may_be_negative));
}

void SizeScope::add_guard(const Size& truth) {
  if (known_guards_.insert(key_of(truth)).second) conditions_.guards.push_back(truth);
}

const Types* SizeScope::find_inference(const std::string& key) const {
  const auto found = known_results_.find(key);
  return found != known_results_.end() ? &found->second : nullptr;
}

void SizeScope::add_inference(const std::string& key, Conditions::Inference inference) {
  known_results_[key] = inference.results;
  conditions_.inferences.push_back(std::move(inference));
}

void require(const Size& truth) {
  if (truth.example() == 0)
    fail(ErrorCode::internal, "a guard fails for the sizes that are traced");
  if (truth.number() || truth.expression()->range.low > 0) return;
  SizeScope::of(truth).add_guard(truth);
}

Options with_sizes(const OpDef& op, Options options, std::span<const SizeOption> sizes) {
  for (const auto& [name, values] : sizes) {
    const auto field = std::ranges::find(op.options.fields, name, &Field::name);
    const bool is_integer = field != op.options.fields.end() &&
                            field->type == Field::Type::integer && values.size() == 1;
    if (!is_integer && (field == op.options.fields.end() || field->type != Field::Type::dims)) {
      fail(ErrorCode::invalid_argument, op.name, ": '", name,
           "' is no option that takes these sizes");
    }
    options.set(name, is_integer ? Value(values[0].example()) : Value(values.example()));
  }
  return options;
}

std::vector<SizeOption> substitute(std::vector<SizeOption> sizes, std::span<const Size> symbols) {
  for (SizeOption& option : sizes) {
    for (Size& size : option.sizes) size = substitute(size, symbols);
  }
  return sizes;
}

}  // namespace opweave::graph
