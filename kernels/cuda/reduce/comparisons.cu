// The folds (see reduce.cuh) of min and max, argmin and argmax, and any and all.

#include "kernels/cuda/reduce/reduce.cuh"

namespace opweave::kernels::cuda::reductions {
namespace {

template <class T>
struct Extreme {
  using Value = T;

  __device__ static Extreme none() { return {kLeast<T>}; }
  __device__ static Extreme of(T x, std::int64_t /*position*/, const Job& job) {
    return {oriented(x, job)};
  }
  __device__ static Extreme merge(Extreme a, Extreme b) { return beats(b.value, a.value) ? b : a; }
  __device__ void finish(const Result& result) const { result.put(oriented(value, result.job)); }

  T value;
};

template <class T>
struct FirstExtreme {
  using Value = T;

  __device__ static FirstExtreme none() { return {kLeast<T>, INT64_MAX}; }
  __device__ static FirstExtreme of(T x, std::int64_t position, const Job& job) {
    return {oriented(x, job), position};
  }
  __device__ static FirstExtreme merge(FirstExtreme a, FirstExtreme b) {
    const bool takes_b =
        b.position < a.position ? !beats(a.value, b.value) : beats(b.value, a.value);
    return takes_b ? b : a;
  }
  __device__ void finish(const Result& result) const { result.put(position); }

  T value;
  std::int64_t position;
};

/// Whether any element is nonzero or, if the job is inverted, whether any is zero.
template <class T>
struct Any {
  using Value = T;

  __device__ static Any none() { return {0}; }
  __device__ static Any of(T x, std::int64_t /*position*/, const Job& job) {
    return {(x != 0) != job.inverted ? 1 : 0};
  }
  __device__ static Any merge(Any a, Any b) { return {a.found | b.found}; }
  __device__ void finish(const Result& result) const {
    result.put(std::int64_t{(found != 0) != result.job.inverted});
  }

  int found;
};

}  // namespace

void run_comparison(const Job& job, StreamHandle stream) {
  switch (job.reducer) {
    case Reducer::all:
    case Reducer::any: return run_in_domain<Any>(job, stream);
    case Reducer::min:
    case Reducer::max: return run_in_domain<Extreme>(job, stream);
    default: return run_in_domain<FirstExtreme>(job, stream);
  }
}

}  // namespace opweave::kernels::cuda::reductions
