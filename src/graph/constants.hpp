#pragma once

#include <map>

#include "graph/program.hpp"
#include "opweave/context.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// The array that a function's constant stands for.
const Array& array_of(const Constant& constant, const NamedArrays& weights);

/// One for each of a program's constants. Immutable.
using Forms = std::vector<std::shared_ptr<const Array>>;

/// Folds and packs the constants of one engine's programs. A form is known by what it was computed
/// from, so programs for other shapes share it, and a refit makes only those that it changes. Forms
/// live as long as some program's Forms do.
class ConstantForms {
 public:
  /// Calls operators under the current context.
  Forms bind(const Program& program, const NamedArrays& weights, Device device, Stats& stats);
  /// The bytes of the living forms that are not the weights' own.
  std::int64_t bytes() const;

 private:
  struct Known {
    std::weak_ptr<const Array> form;
    std::int64_t own_bytes;
  };

  std::map<std::string, Known> known_;
};

}  // namespace opweave::graph
