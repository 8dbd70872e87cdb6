// The gradients of min, max, prod and variance, by the formulas of
// kernels/common/reduce_gradients.inc, in two reads of x. First a fold (see reduce.cuh) finds each
// result's totals and writes its coefficients, each kind to its own array. Then each thread applies
// them to a chunk of x.

#include "kernels/common/scalar_math.hpp"
#include "kernels/cuda/reduce/reduce.cuh"

namespace opweave::kernels::cuda::reductions {
namespace {

using scalar::constant, scalar::select;

#include "kernels/common/reduce_gradients.inc"

/// A product's coefficients are doubles, because the product can leave the range of a float when
/// the products of all but one element do not.
template <class Gradient>
using Coefficient = std::conditional_t<std::is_same_v<Gradient, ProductGradient>, double, float>;

template <class Gradient>
constexpr CoefficientArrays kArrays = {
    Gradient::kCoefficients, sizeof(Coefficient<Gradient>) == 8 ? Element::f64 : Element::f32};

template <class Gradient>
__device__ void prepare(const Result& result, double first_total, double second_total) {
  const Job& job = result.job;
  const Coefficients found = Gradient::prepare(load_float(job.grad, job.input, result.grad),
                                               first_total, second_total, job.divisor);
  auto* const out = static_cast<Coefficient<Gradient>*>(job.out) + result.out;
#pragma unroll
  for (int i = 0; i < Gradient::kCoefficients; ++i) out[i * job.plane] = found.values[i];
}

/// The extreme value, and how many elements equal it.
struct Ties {
  using Value = float;

  __device__ static Ties none() { return {kLeast<float>, 0}; }
  __device__ static Ties of(float x, std::int64_t /*position*/, const Job& job) {
    return {oriented(x, job), std::isnan(x) ? 0.0F : 1.0F};
  }
  __device__ static Ties merge(Ties a, Ties b) {
    if (a.extreme == b.extreme) return {a.extreme, a.count + b.count};
    return beats(b.extreme, a.extreme) ? b : a;
  }
  __device__ void finish(const Result& result) const {
    prepare<ExtremeGradient>(result, oriented(extreme, result.job), count);
  }

  float extreme;
  float count;
};

struct NonzeroProduct {
  using Value = float;

  __device__ static NonzeroProduct none() { return {1, 0}; }
  __device__ static NonzeroProduct of(float x, std::int64_t /*position*/, const Job& /*job*/) {
    return {x == 0 ? 1 : x, x == 0 ? 0 : 1};
  }
  __device__ static NonzeroProduct merge(NonzeroProduct a, NonzeroProduct b) {
    return {a.product * b.product, a.nonzeros + b.nonzeros};
  }
  __device__ void finish(const Result& result) const {
    prepare<ProductGradient>(result, product, static_cast<double>(nonzeros));
  }

  double product;
  std::int64_t nonzeros;
};

/// A sum and its rounding error (Knuth's two-sum), which give a mean with twice a float's digits.
struct ExactMean {
  using Value = float;

  __device__ static ExactMean none() { return {0, 0}; }
  __device__ static ExactMean of(float x, std::int64_t /*position*/, const Job& /*job*/) {
    return {x, 0};
  }
  __device__ static ExactMean merge(ExactMean a, ExactMean b) {
    const float sum = a.sum + b.sum;
    const float of_b = sum - a.sum;
    return {sum, a.lost + b.lost + ((a.sum - (sum - of_b)) + (b.sum - of_b))};
  }
  __device__ void finish(const Result& result) const {
    const double total = std::isfinite(sum) ? static_cast<double>(sum) + lost : sum;
    prepare<VarianceGradient>(result, total / static_cast<double>(result.job.walk.terms.count), 0);
  }

  float sum;
  float lost;
};

struct ApplyJob {
  ChunkNest nest;
  std::int64_t count;
  const void* x;
  const void* coefficients;
  void* grad_x;
  std::int64_t plane;
  Element element;
  bool accumulate;
};

template <class Gradient>
__global__ void __launch_bounds__(kBlockSize) apply(const __grid_constant__ ApplyJob job) {
  using T = Coefficient<Gradient>;
  constexpr Element kElement = kArrays<Gradient>.element;
  if (global_thread() >= job.count) return;
  const ChunkNest::Chunk chunk = job.nest.chunk(global_thread());
  if (chunk.count == 0) return;
  const auto span = [&](Operand operand) {
    return teams::Span{chunk.offsets[operand], job.nest.strides[operand], chunk.count};
  };
  const PackBits bits = Chunks<float>::fetch(job.x, job.element, span(kX));
  typename Chunks<T>::Values c[Gradient::kCoefficients];
#pragma unroll
  for (int i = 0; i < Gradient::kCoefficients; ++i) {
    const T* const plane = static_cast<const T*>(job.coefficients) + (i * job.plane);
    if (job.nest.strides[kCoefficients] != 0) {
      c[i] = teams::load_chunk<T>(plane, kElement, span(kCoefficients));
    } else {
#pragma unroll
      for (T& value : c[i].values) value = plane[chunk.offsets[kCoefficients]];
    }
  }
  Pack values = unpack(bits, job.element);
#pragma unroll
  for (int j = 0; j < kChunkSize; ++j) {
    if constexpr (Gradient::kCoefficients == 2) {
      values[j] = Gradient::template apply<T>(values[j], c[0][j], c[1][j]);
    } else {
      values[j] = Gradient::template apply<T>(values[j], c[0][j], c[1][j], c[2][j]);
    }
  }
  Chunks<float>::store(job.grad_x, job.element, span(kOut), values, job.accumulate);
}

/// Calls `visit` with values of the reducer's gradient and fold.
template <class Visit>
auto with_gradient(Reducer reducer, const Visit& visit) {
  if (reducer == Reducer::product_gradient) return visit(ProductGradient(), NonzeroProduct());
  if (reducer == Reducer::variance_gradient) return visit(VarianceGradient(), ExactMean());
  return visit(ExtremeGradient(), Ties());
}

}  // namespace

CoefficientArrays coefficients_of(Reducer reducer) {
  return with_gradient(reducer, []<class Gradient>(Gradient, auto) { return kArrays<Gradient>; });
}

void run_gradient(const Job& job, StreamHandle stream) {
  with_gradient(job.reducer, [&]<class Fold>(auto, Fold) { run<Fold>(job, stream); });
}

void apply_gradient(const Reduction& reduction, const ChunkNest& nest, const void* x,
                    const void* coefficients, void* grad_x, bool accumulate, StreamHandle stream) {
  const ApplyJob job = {
      nest, nest.count(), x, coefficients, grad_x, reduction.plane, reduction.input, accumulate};
  with_gradient(reduction.reducer, [&]<class Gradient>(Gradient, auto) {
    launch_each(apply<Gradient>, job.count, stream, job);
  });
}

}  // namespace opweave::kernels::cuda::reductions
