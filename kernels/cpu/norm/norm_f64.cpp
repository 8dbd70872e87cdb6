// A thread takes whole sets, and passes over each several times while it is in cache. The gradients
// of the parameters are a second loop, in which a thread takes whole parameters.

#include "kernels/cpu/norm/norm_f64.hpp"

#include "kernels/common/norm_math.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm/norm_f64.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using doubles::for_each_part;
using doubles::Part;
using doubles::splat;
using doubles::sum_of;
using doubles::Vector;

struct Statistics {
  Vector deviation(Vector x) const { return x - splat(mean) - splat(rest_of_mean); }
  Vector normal(Vector x) const { return deviation(x) * splat(rstd); }

  double mean = 0;
  /// What rounding took from a saved mean.
  double rest_of_mean = 0;
  double rstd = 0;
};

class Set {
 public:
  Set(const NormF64& n, const NormF64::Data& d, std::int64_t number)
      : n_(n), d_(d), number_(number), size_(static_cast<double>(n.runs_in_set * n.run_length)) {}

  void forward() const {
    Statistics s;
    double variance = 0;
    if (n_.has_given_statistics) {
      s.mean = d_.mean[number_];
      variance = d_.variance[number_];
    } else {
      if (n_.is_centered) s.mean = mean([&](Run r, Part p) { return p.of(d_.x + r.at); });
      variance = mean([&](Run r, Part p) {
        const Vector deviation = s.deviation(p.of(d_.x + r.at));
        return deviation * deviation;
      });
    }
    s.rstd = norms::rstd_of(variance, n_.epsilon);
    write([&](Run r, Part p) {
      return (s.normal(p.of(d_.x + r.at)) * parameter(d_.scale, 1, r, p)) +
             parameter(d_.bias, 0, r, p);
    });
    if (d_.saved_mean != nullptr) d_.saved_mean[number_] = s.mean;
    if (d_.saved_rstd != nullptr) d_.saved_rstd[number_] = s.rstd;
    const auto update = [&](const double* old, double batch, double* to) {
      if (to != nullptr) to[number_] = ((1 - d_.momentum) * old[number_]) + (d_.momentum * batch);
    };
    update(d_.mean, s.mean, d_.running_mean);
    update(d_.variance, variance * size_ / (size_ - 1), d_.running_variance);
  }

  Statistics backward() const {
    const bool is_given = n_.has_given_statistics;
    Statistics s{
        .mean = d_.mean != nullptr ? d_.mean[number_] : 0,
        .rstd = is_given ? norms::rstd_of(d_.variance[number_], n_.epsilon) : d_.rstd[number_]};
    const auto x = [&](Run r, Part p) { return p.of(d_.x + r.at); };
    const auto grad = [&](Run r, Part p) {
      return p.of(d_.grad + r.at) * parameter(d_.scale, 1, r, p);
    };
    const bool centers = n_.is_centered && !is_given;
    if (centers) s.rest_of_mean = mean([&](Run r, Part p) { return s.deviation(x(r, p)); });
    if (is_given) {
      write([&](Run r, Part p) { return grad(r, p) * splat(s.rstd); });
      return s;
    }
    const Vector shift = splat(centers ? mean(grad) : 0);
    const Vector slope = splat(mean([&](Run r, Part p) { return grad(r, p) * s.normal(x(r, p)); }));
    write([&](Run r, Part p) {
      return (grad(r, p) - shift - (s.normal(x(r, p)) * slope)) * splat(s.rstd);
    });
    return s;
  }

 private:
  struct Run {
    std::int64_t at;
    std::int64_t parameter;
  };

  Run run(std::int64_t i) const {
    const std::int64_t number =
        n_.is_interleaved ? (i * n_.sets) + number_ : (number_ * n_.runs_in_set) + i;
    return {number * n_.run_length, number % n_.parameters};
  }

  Vector parameter(const double* values, double otherwise, Run r, Part p) const {
    if (values == nullptr) return splat(otherwise);
    return n_.has_parameter_for_each_element ? p.of(values) : splat(values[r.parameter]);
  }

  template <class Term>
  double mean(const Term& term) const {
    double sum = 0;
    for (std::int64_t i = 0; i < n_.runs_in_set; ++i)
      sum += sum_of(n_.run_length, [&, r = run(i)](Part p) { return term(r, p); });
    return sum / size_;
  }

  template <class Value>
  void write(const Value& value) const {
    for (std::int64_t i = 0; d_.result != nullptr && i < n_.runs_in_set; ++i)
      for_each_part(n_.run_length,
                    [&, r = run(i)](Part p) { p.store(value(r, p), d_.result + r.at); });
  }

  const NormF64& n_;
  const NormF64::Data& d_;
  std::int64_t number_;
  double size_;
};

HWY_FLATTEN void normalize_sets(NormF64 n, NormF64::Data d, void* workspace, std::int64_t begin,
                                std::int64_t end) {
  for (std::int64_t i = begin; i < end; ++i) {
    if (d.grad == nullptr) {
      Set(n, d, i).forward();
    } else {
      static_cast<Statistics*>(workspace)[i] = Set(n, d, i).backward();
    }
  }
}

HWY_FLATTEN void sum_parameter_gradients(NormF64 n, NormF64::Data d, const void* workspace,
                                         std::int64_t begin, std::int64_t end) {
  for (double* const to : {d.grad_scale, d.grad_bias}) {
    if (to == nullptr) continue;
    std::fill(to + begin, to + end, 0);
    for (std::int64_t run = 0; run < n.sets * n.runs_in_set; ++run) {
      const Statistics s = static_cast<const Statistics*>(
          workspace)[n.is_interleaved ? run % n.sets : run / n.runs_in_set];
      const std::int64_t at = (run * n.run_length) + (n.has_parameter_for_each_element ? begin : 0);
      const auto term = [&](Part p) {
        return to == d.grad_bias ? p.of(d.grad + at) : p.of(d.grad + at) * s.normal(p.of(d.x + at));
      };
      if (n.has_parameter_for_each_element) {
        for_each_part(end - begin,
                      [&](Part p) { p.store(p.of(to + begin) + term(p), to + begin); });
      } else if (const std::int64_t i = run % n.parameters; i >= begin && i < end) {
        to[i] += sum_of(n.run_length, term);
      }
    }
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(normalize_sets);
HWY_EXPORT(sum_parameter_gradients);

void NormF64::run(const Data& data, void* workspace) const {
  parallel_for(sets, threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(normalize_sets)(*this, data, workspace, begin, end);
  });
  if (data.grad == nullptr) return;
  parallel_for(parameters, threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(sum_parameter_gradients)(*this, data, workspace, begin, end);
  });
}

}  // namespace opweave::kernels
#endif
