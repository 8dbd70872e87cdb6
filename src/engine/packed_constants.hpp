#pragma once

#include <map>

#include "core/system/fork_safety.hpp"
#include "graph/ir/weights.hpp"
#include "graph/lower/program.hpp"
#include "opweave/context.hpp"

namespace opweave::graph {

/// The arrays for Program::constants, in the same order. Each is a "form": a constant value, folded
/// and packed in the layout that a step reads. Immutable.
using Forms = std::vector<std::shared_ptr<const Array>>;

/// Folds and packs the constants of one engine's programs. A form is identified by its recipe and
/// layout, so programs for other shapes share it, and a refit remakes only the forms that it
/// changes. A form lives as long as some program's Forms holds it.
class ConstantForms {
 public:
  /// Finds or makes the program's forms, and calls operators under the current context to do so. If
  /// a weight can be recovered from its new form, `weights` keeps only that form and drops the
  /// original. `guard` is locked for that change.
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
