#include "backends/reference/softmax/ctc.hpp"

#include <cmath>
#include <limits>

#include "backends/reference/tensor.hpp"
#include "ops/softmax/ctc.hpp"

namespace opweave::reference {
namespace {

/// A gradient is the exponential of a difference of large logarithms, so f64 would lose digits.
using Log = long double;
using Logs = Eigen::Matrix<Log, Eigen::Dynamic, Eigen::Dynamic>;

constexpr Log kInfinity = std::numeric_limits<Log>::infinity();

Log log_add(Log a, Log b) {
  if (a == -kInfinity || b == -kInfinity) return a == -kInfinity ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// One sequence, whose target has a blank before, between and after its labels.
class Sequence {
 public:
  Sequence(const Real& call, const Ctc& c, std::int64_t n) : x_(call.in[c.x]), n_(n) {
    const auto checked = [&](int input, std::int64_t i, std::int64_t place, std::int64_t most) {
      if (!call.in[input]) return most;
      const auto value =
          static_cast<std::int64_t>(std::min(call.in[input].values(i), std::nextafter(0x1p63, 0)));
      if (value < 0 || value > most) c.reject(place + i, value);
      return value;
    };
    length = checked(c.x + 2, n, 0, c.steps);
    const std::int64_t labels = checked(c.x + 3, n, c.batch, c.labels);
    states = {c.options.blank};
    for (std::int64_t i = n * c.labels; i < (n * c.labels) + labels; ++i)
      states.insert(states.end(), {checked(c.x + 1, i, 2 * c.batch, c.classes - 1), states[0]});
    if (c.options.reduction == Reduction::mean)
      weight = 1 / static_cast<double>(std::max<std::int64_t>(labels, 1) * c.batch);
    arriving = paths(false);
    loss = length > 0 ? kInfinity : labels > 0 ? kInfinity : 0;
    for (std::int64_t s = std::max<std::int64_t>((2 * labels) - 1, 0);
         length > 0 && s <= 2 * labels; ++s)
      loss = -log_add(-loss, arriving(length - 1, s) + emitted(length - 1, s));
    is_dropped = c.options.zero_infinity && loss == kInfinity;
  }

  double emitted(std::int64_t t, std::int64_t s) const { return x_[{t, n_, states[s]}]; }

  /// For each time and state, the log-probability of all that comes before it, or after it.
  Logs paths(bool from_the_end) const {
    const std::int64_t count = std::ssize(states);
    const auto time = [&](std::int64_t t) { return from_the_end ? length - 1 - t : t; };
    const auto state = [&](std::int64_t s) { return from_the_end ? count - 1 - s : s; };
    Logs sums = Logs::Constant(length, count, -kInfinity);
    for_each_index({length, count}, [&](const Dims& at) {
      const std::int64_t t = at[0];
      const std::int64_t s = at[1];
      Log& sum = sums(time(t), state(s));
      if (t == 0 && s < 2) sum = 0;
      for (std::int64_t from = std::max<std::int64_t>(s - 2, 0); t > 0 && from <= s; ++from) {
        if (from == s - 2 && states[state(from)] == states[state(s)]) continue;
        sum = log_add(sum, sums(time(t - 1), state(from)) + emitted(time(t - 1), state(from)));
      }
    });
    return sums;
  }

  std::int64_t length;
  std::vector<std::int64_t> states;
  Logs arriving;
  double weight = 1;
  Log loss;
  bool is_dropped;

 private:
  const Tensor<double>& x_;
  std::int64_t n_;
};

void forward(Real& call) {
  const Ctc c(call.problem);
  if (c.options.reduction == Reduction::mean && c.batch == 0) call.out[0].values(0) = std::nan("");
  for (std::int64_t n = 0; n < c.batch; ++n) {
    const Sequence s(call, c, n);
    call.out[0][n] += s.is_dropped ? 0 : static_cast<double>(s.loss) * s.weight;
  }
}

void backward(Real& call) {
  const Ctc c(call.problem);
  for (std::int64_t n = 0; n < c.batch; ++n) {
    const Sequence s(call, c, n);
    if (s.is_dropped) continue;
    const Logs leaving = s.paths(true);
    for_each_index({s.length, std::ssize(s.states)}, [&](const Dims& at) {
      const Log through =
          s.arriving(at[0], at[1]) + s.emitted(at[0], at[1]) + leaving(at[0], at[1]);
      call.out[0][{at[0], n, s.states[at[1]]}] -=
          call.in[0][n] * s.weight * static_cast<double>(std::exp(through + s.loss));
    });
    if (std::isfinite(s.loss)) continue;
    for_each_index({s.length, c.classes},
                   [&](const Dims& at) { call.out[0][{at[0], n, at[1]}] = std::nan(""); });
  }
}

}  // namespace

void add_ctc_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("ctc_loss", forward));
  kernels.push_back(kernel("ctc_loss_backward", backward));
}

}  // namespace opweave::reference
