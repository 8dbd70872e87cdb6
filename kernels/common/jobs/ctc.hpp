#pragma once

#include <cmath>

#include "kernels/common/jobs/items.hpp"

/// Connectionist temporal classification (Graves, Fernandez, Gomez and Schmidhuber, 2006).
///
/// A target of S labels has 2S + 1 *states*: its labels, with a blank before, between and after
/// them. The forward variable of a state at a time is the log-probability of all paths that are
/// then in it, and the backward variable that of all ways to go on from there. A gradient is the
/// exponential of their sum, so they are f64, and each time's are shifted to stay near zero.
namespace opweave::kernels {

/// A call's sizes and integers. For a length or a label that is out of range, which a GPU only
/// reports later, these give one that is safe.
struct CtcBatch {
  OW_HOST_DEVICE static std::int64_t within(const Integers& given, std::int64_t i,
                                            std::int64_t most) {
    if (given.data == nullptr) return most;
    return given[i] >= 0 && given[i] <= most ? given[i] : 0;
  }
  OW_HOST_DEVICE std::int64_t length(std::int64_t n) const { return within(lengths, n, steps); }
  OW_HOST_DEVICE std::int64_t target_length(std::int64_t n) const {
    return within(target_lengths, n, labels);
  }
  OW_HOST_DEVICE std::int64_t most_states() const { return (2 * labels) + 1; }
  OW_HOST_DEVICE std::int64_t class_of(std::int64_t n, std::int64_t state) const {
    return state % 2 == 0 ? blank : within(targets, (n * labels) + (state / 2), classes - 1);
  }
  /// Whether a path may come to this state from two before it, skipping a blank.
  OW_HOST_DEVICE bool may_skip_to(std::int64_t n, std::int64_t state) const {
    return state % 2 == 1 && state > 1 && class_of(n, state) != class_of(n, state - 2);
  }
  /// What a sequence's loss is multiplied by in the result.
  OW_HOST_DEVICE double weight(std::int64_t n) const {
    const std::int64_t divisor = target_length(n) > 0 ? target_length(n) : 1;
    return averages ? 1 / static_cast<double>(divisor * batch) : 1;
  }
  OW_HOST_DEVICE bool is_dropped(double loss) const { return zero_infinity && loss == HUGE_VAL; }

  /// The check of a sequence. Its places are the lengths, the target lengths and then the labels.
  OW_HOST_DEVICE BadValue operator()(std::int64_t n) const {
    if (lengths.data != nullptr && lengths[n] != length(n)) return {true, n, lengths[n]};
    if (target_lengths.data != nullptr && target_lengths[n] != target_length(n))
      return {true, batch + n, target_lengths[n]};
    for (std::int64_t i = n * labels; i < (n * labels) + target_length(n); ++i) {
      if (targets[i] < 0 || targets[i] >= classes) return {true, (2 * batch) + i, targets[i]};
    }
    return {};
  }

  std::int64_t steps;
  std::int64_t batch;
  std::int64_t classes;
  std::int64_t labels;
  std::int64_t blank;
  bool zero_infinity;
  bool reduces;
  bool averages;
  Integers targets = {};
  Integers lengths = {};
  Integers target_lengths = {};
};

/// `log(exp(a) + exp(b) + exp(c))`, without the exponentials that are known to be 0 or 1.
OW_HOST_DEVICE inline double log_sum(double a, double b, double c) {
  if (std::isnan(a + b + c)) return a + b + c;
  const double greater = a > b ? a : b;
  const double largest = greater > c ? greater : c;
  const double second = a > b ? b : a;
  const double third = greater > c ? c : greater;
  // A term this much smaller is lost in the sum.
  constexpr double kNegligible = -37;
  double rest = second - largest > kNegligible ? std::exp(second - largest) : 0;
  if (third - largest > kNegligible) rest += std::exp(third - largest);
  return rest == 0 ? largest : largest + std::log(1 + rest);
}

/// The greatest of some values, or 0 if that is not finite.
OW_HOST_DEVICE inline double shift_for(const double* values, std::int64_t count) {
  double greatest = -HUGE_VAL;
  for (std::int64_t i = 0; i < count; ++i) greatest = values[i] > greatest ? values[i] : greatest;
  return std::isfinite(greatest) ? greatest : 0;
}

/// A team takes one sequence through time, and gives its loss. For a gradient it then goes back,
/// and adds each backward variable to the forward one.
template <class T>
struct CtcPaths {
  OW_HOST_DEVICE double* row(std::int64_t n, std::int64_t time) const {
    return variables + (((n * rows) + (time % rows)) * c.most_states());
  }
  OW_HOST_DEVICE double emitted(std::int64_t n, std::int64_t time, std::int64_t state) const {
    return x[(((time * c.batch) + n) * c.classes) + c.class_of(n, state)];
  }

  template <class Team>
  OW_HOST_DEVICE void operator()(std::int64_t n, const Team& team) const {
    const std::int64_t length = c.length(n);
    const std::int64_t states = (2 * c.target_length(n)) + 1;
    double shifts = 0;
    for (std::int64_t t = 0; t < length; ++t) {
      const double* const before = row(n, t > 0 ? t - 1 : 0);
      const double shift = shift_for(before, t > 0 ? states : 0);
      shifts += shift;
      double* const now = row(n, t);
      for (std::int64_t s = team.rank(); s < states; s += team.size()) {
        const double arriving = t == 0 ? (s < 2 ? 0 : -HUGE_VAL)
                                       : log_sum(before[s], s > 0 ? before[s - 1] : -HUGE_VAL,
                                                 c.may_skip_to(n, s) ? before[s - 2] : -HUGE_VAL);
        now[s] = arriving - shift + emitted(n, t, s);
      }
      team.sync();
    }
    double loss = states == 1 ? 0 : HUGE_VAL;
    if (length > 0) {
      const double* const last = row(n, length - 1);
      loss =
          -shifts - log_sum(last[states - 1], states > 1 ? last[states - 2] : -HUGE_VAL, -HUGE_VAL);
    }
    if (team.rank() == 0) losses[n] = loss;
    if (rows > 2) go_back(n, team);
  }

  template <class Team>
  OW_HOST_DEVICE void go_back(std::int64_t n, const Team& team) const {
    const std::int64_t length = c.length(n);
    const std::int64_t states = (2 * c.target_length(n)) + 1;
    for (std::int64_t t = length - 1; t >= 0; --t) {
      team.sync();
      const double* const after = row(n, c.steps + ((t + 1) % 2));
      double* const now = row(n, c.steps + (t % 2));
      double* const forward = row(n, t);
      const double shift = shift_for(after, t < length - 1 ? states : 0);
      for (std::int64_t s = team.rank(); s < states; s += team.size()) {
        const bool skips = s + 2 < states && c.may_skip_to(n, s + 2);
        const double leaving = t == length - 1
                                   ? (s + 2 >= states ? 0 : -HUGE_VAL)
                                   : log_sum(after[s], s + 1 < states ? after[s + 1] : -HUGE_VAL,
                                             skips ? after[s + 2] : -HUGE_VAL);
        now[s] = leaving - shift + emitted(n, t, s);
        forward[s] += leaving - shift;
      }
    }
  }

  CtcBatch c;
  const T* x;
  /// The rows of variables for each sequence: 2, or for a gradient 2 more than the steps.
  std::int64_t rows;
  double* variables;
  double* losses;
};

/// An item is an element of the result.
template <class T>
struct CtcResult {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    double sum = c.averages && c.batch == 0 ? std::numeric_limits<double>::quiet_NaN() : 0;
    for (std::int64_t n = i; n < (c.reduces ? c.batch : i + 1); ++n)
      sum += c.is_dropped(losses[n]) ? 0 : losses[n] * c.weight(n);
    result[i] = static_cast<T>(sum);
  }

  CtcBatch c;
  const double* losses;
  T* result;
};

/// An item is one time of one sequence.
template <class T>
struct CtcGradient {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const CtcBatch& c = paths.c;
    const std::int64_t n = i % c.batch;
    const bool counts = i / c.batch < c.length(n) && !c.is_dropped(paths.losses[n]);
    const bool is_defined = std::isfinite(paths.losses[n]);
    T* const to = result + (i * c.classes);
    const T start = counts && !is_defined ? std::numeric_limits<T>::quiet_NaN() : 0;
    for (std::int64_t k = 0; k < c.classes; ++k) to[k] = start;
    if (!counts || !is_defined) return;
    // The probabilities that the path is in each state add up to 1.
    double* const probabilities = paths.row(n, i / c.batch);
    const std::int64_t states = (2 * c.target_length(n)) + 1;
    const double shift = shift_for(probabilities, states);
    double total = 0;
    for (std::int64_t s = 0; s < states; ++s) {
      probabilities[s] = std::exp(probabilities[s] - shift);
      total += probabilities[s];
    }
    const double factor = -grad[c.reduces ? 0 : n] * c.weight(n) / total;
    double blanks = probabilities[0];
    for (std::int64_t s = 1; s < 2 * c.target_length(n); s += 2) {
      to[c.class_of(n, s)] += static_cast<T>(factor * probabilities[s]);
      blanks += probabilities[s + 1];
    }
    to[c.blank] += static_cast<T>(factor * blanks);
  }

  CtcPaths<T> paths;
  const T* grad;
  T* result;
};

}  // namespace opweave::kernels
