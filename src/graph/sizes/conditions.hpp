#pragma once

#include <map>
#include <set>

#include "graph/sizes/expression.hpp"
#include "opweave/invoke.hpp"

namespace opweave::graph {

/// A dtype and a shape that may be symbolic.
struct Type {
  Type() = default;
  Type(DType dtype, Sizes shape) : dtype(dtype), shape(std::move(shape)) {}
  Type(const Spec& spec) : dtype(spec.dtype), shape(spec.shape) {}

  /// The dtype and shape of the run that was traced.
  Spec example() const { return {dtype, shape.example()}; }

  DType dtype = DType::f32;
  Sizes shape;
};

/// Empty where an operand or a result is absent.
using Types = std::vector<std::optional<Type>>;

inline bool identical(const Type& a, const Type& b) {
  return a.dtype == b.dtype && identical(a.shape, b.shape);
}
inline bool same(const Type& a, const Type& b) {
  return a.dtype == b.dtype && same(a.shape, b.shape);
}

/// An operator's call, as far as its results' sizes depend on it.
struct SizedCall {
  const OpDef* op;
  /// An option that is in `sizes` has its example here.
  Options options;
  std::vector<SizeOption> sizes;
  Types inputs;
};

/// What a trace, or the passes, relied on. They are right for exactly the sizes that meet it.
struct Conditions {
  /// The sizes of a call's results. They are a conjecture (see inference.hpp), which is checked
  /// against the operator's own inference for each new shape.
  struct Inference {
    SizedCall call;
    Types results;
    /// The symbols from here to before `end_symbol` are sizes of results that no expression was
    /// found for. The check binds them.
    int first_symbol;
    int end_symbol;
  };

  /// Checks the conditions with `symbols` in the place of their own, and binds those that the
  /// inferences define. If `symbols` are symbolic themselves, the outcome becomes a guard.
  bool hold_for(std::span<Size> symbols) const;

  std::vector<Inference> inferences;
  /// None of these is zero.
  std::vector<Size> guards;
};

/// Makes the symbols of one trace, and collects the conditions on them that this thread records
/// while it lives. Scopes nest.
class SizeScope {
 public:
  /// To go on with an earlier trace, pass its symbols.
  explicit SizeScope(std::vector<Size> symbols = {});
  SizeScope(const SizeScope&) = delete;
  SizeScope& operator=(const SizeScope&) = delete;
  ~SizeScope();

  /// The scope that a symbolic size belongs to. Throws if the size has outlived it.
  static SizeScope& of(const Size& size);

  /// Throws unless they all belong to the innermost scope, as those that a trace records must.
  static void check_current(const Sizes& sizes);

  const std::vector<Size>& symbols() const { return symbols_; }
  Size add_symbol(std::int64_t example, bool may_be_negative = false);
  bool owns(const Size& size) const { return size.number() || size.expression()->trace == trace_; }

  void add_guard(const Size& truth);
  /// The results that were recorded under this key, or null.
  const Types* find_inference(const std::string& key) const;
  void add_inference(const std::string& key, Conditions::Inference inference);
  /// The conditions since the last call.
  Conditions take() { return std::exchange(conditions_, {}); }

 private:
  SizeScope* outer_;
  std::uint64_t trace_;
  std::vector<Size> symbols_;
  Conditions conditions_;
  std::set<std::string> known_guards_;
  std::map<std::string, Types> known_results_;
};

/// Records the guard that `truth` is not zero, which it must not be at present.
void require(const Size& truth);

/// The options with the examples of `sizes` in the place of their own values.
Options with_sizes(const OpDef& op, Options options, std::span<const SizeOption> sizes);
std::vector<SizeOption> substitute(std::vector<SizeOption> sizes, std::span<const Size> symbols);

}  // namespace opweave::graph
