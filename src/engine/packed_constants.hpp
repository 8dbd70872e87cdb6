#pragma once

#include <map>

#include "core/system/fork_safety.hpp"
#include "graph/ir/weights.hpp"
#include "graph/lower/program.hpp"
#include "opweave/context.hpp"

namespace opweave::graph {

/// For each constant value, a digest of the calls and the very weights that give it. `recipes` may
/// have those of the first values already.
std::vector<std::string> recipes_of(const Function& function, const Weights& weights,
                                    std::vector<std::string> recipes = {});

/// One for each of a program's constants. Immutable.
using Forms = std::vector<std::shared_ptr<const Array>>;

/// Folds and packs the constants of one engine's programs. A form is known by what it was computed
/// from, so programs for other shapes share it, and a refit makes only those that it changes. Forms
/// live as long as some program's Forms do.
class ConstantForms {
 public:
  /// Calls operators under the current context. Where a new form can stand for its weight, it
  /// changes `weights` to keep only that, while it holds `guard`.
  Forms bind(const Program& program, Weights& weights, ForkSafeMutex& guard, Device device,
             Stats& stats);
  /// The bytes of the living forms that were folded or packed.
  std::int64_t bytes() const;

 private:
  struct Known {
    std::weak_ptr<const Array> form;
    std::int64_t own_bytes;
  };

  std::map<std::string, Known> known_;
};

}  // namespace opweave::graph
