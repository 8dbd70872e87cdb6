#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/sort/sort.hpp"
#include "kernels/common/jobs/random.hpp"
#include "ops/random/random.hpp"

namespace opweave {

/// Plans the random operators. `seed_addend` gives RandomWords::addend for a call.
template <class Items, const std::int64_t* (*seed_addend)(const Arguments&, std::int64_t seed,
                                                          std::int64_t offset)>
class RandomPlanners {
 public:
  static Planners all(SortPlanner plan_sort) {
    const auto in_dtype = [](Plan (*narrow)(const Problem&), Plan (*wide)(const Problem&)) {
      return [=](const Problem& p) { return p.result().dtype == DType::f64 ? wide(p) : narrow(p); };
    };
    return {{"random_uniform", in_dtype(uniform<float>, uniform<double>)},
            {"random_normal", in_dtype(normal<float>, normal<double>)},
            {"random_integers", integers},
            {"random_permutation", std::bind_front(permutation, plan_sort)},
            {"random_categorical", [](const Problem& p) {
               return with_real_type(p, [&]<class T>(T) { return categorical<T>(p); });
             }}};
  }

 private:
  /// About how many simple operations a block of words takes.
  static constexpr std::int64_t kBlockCost = 32;

  /// The dispatcher and the engines give each call a seed. The tuner's trials have none.
  template <class Options>
  static kernels::RandomWords words_for(const Arguments& a, const Options& o) {
    const std::int64_t seed = o.seed.value_or(0);
    return {static_cast<std::uint64_t>(seed), static_cast<std::uint64_t>(o.offset),
            seed_addend(a, seed, o.offset)};
  }

  template <class T>
  static Plan uniform(const Problem& problem) {
    Plan plan = row_major_plan_without_halves(problem);
    plan.run = [items = Items(problem)](const Arguments& a) {
      const auto& o = a.options.as<RandomUniformOptions>();
      const kernels::RandomUniform<T> job{words_for(a, o), element_of(o.dtype), o.low,
                                          o.high,          o.shape.product(),   a.output<T>()};
      items.run(a, job, ceil_div(job.count, kernels::kDrawsInBlock<T>), kBlockCost);
    };
    return plan;
  }

  template <class T>
  static Plan normal(const Problem& problem) {
    Plan plan = row_major_plan_without_halves(problem);
    plan.run = [items = Items(problem)](const Arguments& a) {
      const auto& o = a.options.as<RandomNormalOptions>();
      const kernels::RandomNormal<T> job{words_for(a, o), o.mean, o.std, o.shape.product(),
                                         a.output<T>()};
      items.run(a, job, ceil_div(job.count, kernels::kDrawsInBlock<T>), 4 * kBlockCost);
    };
    return plan;
  }

  static Plan integers(const Problem& problem) {
    Plan plan(problem);
    plan.outputs[0].descriptor = {DType::i64, problem.result().shape};
    plan.run = [items = Items(problem)](const Arguments& a) {
      const auto& o = a.options.as<RandomIntegersOptions>();
      const auto low = static_cast<std::uint64_t>(o.low);
      const kernels::RandomIntegers job{words_for(a, o), low,
                                        static_cast<std::uint64_t>(o.high) - low, o.shape.product(),
                                        a.output<std::int64_t>()};
      items.run(a, job, ceil_div(job.count, 2), kBlockCost);
    };
    return plan;
  }

  static Plan permutation(SortPlanner plan_sort, const Problem& problem) {
    Plan plan = row_major_plan(problem);
    const std::int64_t size = problem.result().shape[0];
    const Buffer<std::int64_t> keys(plan, size);
    const SortPass sort =
        plan_sort(problem, plan, {{.length = size}, kernels::Element::i64, false, size});
    plan.run = [=, items = Items(problem)](const Arguments& a) {
      // Adding 2^63 gives signed numbers the order of the unsigned ones.
      const kernels::RandomIntegers job{words_for(a, a.options.as<RandomPermutationOptions>()),
                                        std::uint64_t{1} << 63, 0, size, keys.in(a)};
      items.run(a, job, ceil_div(size, 2), kBlockCost);
      sort(a, {keys.in(a), nullptr, a.output<std::int64_t>()});
    };
    return plan;
  }

  template <class T>
  static Plan categorical(const Problem& problem) {
    Plan plan = row_major_plan_without_halves(problem);
    const std::int64_t classes = problem.input(0).shape().back();
    const std::int64_t rows = problem.input(0).size() / classes;
    const Buffer<double> sums(plan, rows * classes);
    const typename Items::Check check(
        problem, [](const kernels::BadValue& bad) { reject_weights(bad.place); });
    plan.run = [=, items = Items(problem)](const Arguments& a) {
      const auto& o = a.options.as<RandomCategoricalOptions>();
      items.run(a, kernels::SumWeights<T>{classes, a.input<T>(0), sums.in(a)}, rows, 4 * classes);
      check.run(a, kernels::CheckWeightSums{classes, sums.in(a)}, rows, 1);
      const kernels::RandomCategorical job{words_for(a, o), classes, o.samples, sums.in(a),
                                           a.output<std::int64_t>()};
      items.run(a, job, rows * o.samples, 2 * kBlockCost);
    };
    return plan;
  }
};

}  // namespace opweave
