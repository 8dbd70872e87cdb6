// The folds (see reduce.cuh) of sums, products and variances.

#include "kernels/cuda/reduce/reduce.cuh"

namespace opweave::kernels::cuda::reductions {
namespace {

template <class T>
struct Sum {
  using Value = T;

  __device__ static Sum none() { return {0}; }
  __device__ static Sum of(T x, std::int64_t /*position*/, const Job& /*job*/) { return {x}; }
  __device__ static Sum merge(Sum a, Sum b) { return {a.sum + b.sum}; }
  __device__ void finish(const Result& result) const {
    result.put(std::is_integral_v<T> ? sum : sum / static_cast<T>(result.job.divisor));
  }

  T sum;
};

/// Floats multiply as doubles: a partial product can leave the range of a float when the whole
/// product does not.
template <class T>
struct Product {
  using Value = T;
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;

  __device__ static Product none() { return {1}; }
  __device__ static Product of(T x, std::int64_t /*position*/, const Job& /*job*/) { return {x}; }
  __device__ static Product merge(Product a, Product b) { return {a.product * b.product}; }
  __device__ void finish(const Result& result) const { result.put(product); }

  Wide product;
};

/// A variance by Chan's parallel algorithm. The mean is `pivot + shift` with the pivot among the
/// data, so that small deviations survive far from zero.
struct Variance {
  using Value = float;

  __device__ static Variance none() { return {0, 0, 0, 0}; }
  __device__ static Variance of(float x, std::int64_t /*position*/, const Job& /*job*/) {
    // `x * 0` is NaN for an infinite x, which makes the variance NaN.
    return {1, x, 0, x * 0};
  }
  __device__ static Variance merge(const Variance& a, const Variance& b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    const float count = a.count + b.count;
    const float distance = (b.pivot - a.pivot) + (b.shift - a.shift);
    const float step = distance * __fdividef(b.count, count);
    return {count, a.pivot, a.shift + step, a.squares + (b.squares + (distance * step * a.count))};
  }
  __device__ void finish(const Result& result) const {
    result.put(squares / static_cast<float>(result.job.divisor));
  }

  float count;
  float pivot;
  float shift;
  float squares;
};

}  // namespace

void run_arithmetic(const Job& job, StreamHandle stream) {
  if (job.reducer == Reducer::variance) return run<Variance>(job, stream);
  if (job.reducer == Reducer::product) return run_in_domain<Product>(job, stream);
  if (job.input == Element::f64) return run<Sum<double>>(job, stream);
  run_in_domain<Sum>(job, stream);
}

}  // namespace opweave::kernels::cuda::reductions
