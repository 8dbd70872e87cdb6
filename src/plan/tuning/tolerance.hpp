#pragma once

#include <functional>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "opweave/extend/kernel.hpp"

namespace opweave {

/// The elements of each output of a call, in row-major order.
using OutputValues = std::vector<std::vector<double>>;

/// The right results of one call, and the tolerance around each of their elements. The tests, the
/// tuner and verify mode all judge a kernel with it; docs/operators.md states the rule.
///
/// A result that is small because its terms cancel still has the rounding error of those terms.
/// To learn their size for any operator, the reference runs again on inputs that are disturbed a
/// little, and an element's sensitivity is how far it moves. That is only done for a result which
/// would be refused without it.
class Expectation {
 public:
  using Disturb = std::function<void(std::span<double> elements)>;
  /// Runs the reference after calling `disturb` on a copy of each floating input.
  using Reference = std::function<OutputValues(const Disturb& disturb)>;

  /// Without a reference, `values` come from another fast kernel, and every element gets the
  /// tolerance of the largest.
  explicit Expectation(OutputValues values, Reference reference = {});

  /// The first mismatch in words, if there is one. `actual` is expected to be the output plus
  /// `before`, which is empty unless the output accumulated.
  std::optional<std::string> mismatch(const Problem& problem, const Plan& plan, int output,
                                      std::span<const double> actual,
                                      std::span<const double> before = {});

 private:
  /// The magnitudes that an output's errors are measured against.
  struct Scales {
    void summarize();

    /// For each element, the larger of its magnitude and its sensitivity so far.
    std::vector<double> own;
    /// The median of the nonzero entries of `own`, and the greatest entry.
    double typical = 0;
    double largest = 0;
    /// The greatest finite magnitude of an element.
    double largest_value = 0;
  };

  std::optional<std::string> compare(const Problem& problem, const Plan& plan, int output,
                                     std::span<const double> actual,
                                     std::span<const double> before) const;
  void probe_sensitivity(const Problem& problem);

  OutputValues values_;
  Reference reference_;
  std::vector<Scales> scales_;
  std::minstd_rand random_;
  int probes_ = 0;
};

}  // namespace opweave
