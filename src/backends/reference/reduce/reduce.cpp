#include "opweave/ops/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/tensor.hpp"
#include "ops/reduce/reduced_axes.hpp"

namespace opweave::reference {
namespace {

using Values = std::vector<double>;

/// For each result, the positions in x of its elements, in row-major order.
std::vector<std::vector<std::int64_t>> groups_of(const ReducedAxes& axes) {
  const Tensor<double> results(axes.kept);
  std::vector<std::vector<std::int64_t>> groups(results.values.size());
  std::int64_t position = 0;
  for_each_index(axes.input,
                 [&](const Dims& index) { groups[results.position(index)].push_back(position++); });
  return groups;
}

template <class T>
std::vector<T> pick(const Tensor<T>& tensor, const std::vector<std::int64_t>& positions) {
  std::vector<T> values;
  values.reserve(positions.size());
  for (const std::int64_t position : positions) values.push_back(tensor.values(position));
  return values;
}

/// `reduce(values, axes)` gives one result.
template <class Reduce>
auto forward(Reduce reduce) {
  return [reduce](auto& call) {
    const ReducedAxes axes = reduced_axes_of(call.problem);
    auto* result = call.out[0].values.data();
    for (const auto& group : groups_of(axes)) *result++ = reduce(pick(call.in[0], group), axes);
  };
}

/// `slopes(values, axes)` gives the derivative of one result by each of its elements.
std::function<void(Real&)> backward(Values (*slopes)(Values, const ReducedAxes&)) {
  return [slopes](Real& call) {
    const ReducedAxes axes = reduced_axes_of(call.problem);
    const double* grad = call.in[0].values.data();
    for (const auto& group : groups_of(axes)) {
      const Values found =
          slopes(call.in.size() > 1 ? pick(call.in[1], group) : Values(group.size()), axes);
      for (std::size_t i = 0; i < group.size(); ++i)
        call.out[0].values(group[i]) = *grad * found[i];
      ++grad;
    }
  };
}

/// In extended precision, so that it can judge kernels that sum in double.
template <class T>
T sum_of(const std::vector<T>& x) {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, long double>;
  return static_cast<T>(std::accumulate(x.begin(), x.end(), Wide{0}));
}

template <class T>
T product_of(const std::vector<T>& x) {
  return std::accumulate(x.begin(), x.end(), T{1}, std::multiplies());
}

double mean_of(const Values& x, const ReducedAxes& axes) {
  return sum_of(x) / static_cast<double>(axes.count);
}

double variance_of(Values x, const ReducedAxes& axes) {
  const double mean = mean_of(x, axes);
  for (double& value : x) value = (value - mean) * (value - mean);
  return sum_of(x) / axes.degrees_of_freedom;
}

/// The position of the first NaN, or else of the first element that no other comes `Before`.
template <class Before, class T>
std::int64_t position_of_extreme(const std::vector<T>& x) {
  const auto nan = std::ranges::find_if(x, [](T value) { return std::isnan(value); });
  return (nan != x.end() ? nan : std::ranges::min_element(x, Before())) - x.begin();
}

template <class Before>
Values extreme_slopes(Values x, const ReducedAxes& /*axes*/) {
  const double extreme = x[position_of_extreme<Before>(x)];
  const auto ties = static_cast<double>(std::ranges::count(x, extreme));
  for (double& value : x) value = (value == extreme ? 1 : 0) / ties;
  return x;
}

Values product_slopes(Values x, const ReducedAxes& /*axes*/) {
  Values after(x.size());
  std::exclusive_scan(x.rbegin(), x.rend(), after.rbegin(), 1.0, std::multiplies());
  double before = 1;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double others = std::isfinite(x[i]) ? before * after[i] : NAN;
    before *= std::exchange(x[i], others);
  }
  return x;
}

Values variance_slopes(Values x, const ReducedAxes& axes) {
  const double mean = mean_of(x, axes);
  for (double& value : x) value = 2 * (value - mean) / axes.degrees_of_freedom;
  return x;
}

template <class Before>
void add_extreme(std::vector<Kernel>& kernels, const std::string& op) {
  kernels.push_back(kernel_for_all_dtypes(
      op, forward([](const auto& x, const auto&) { return x[position_of_extreme<Before>(x)]; })));
  kernels.push_back(kernel_for_all_dtypes("arg" + op, forward([](const auto& x, const auto&) {
                                            return position_of_extreme<Before>(x);
                                          })));
  kernels.push_back(kernel(op + "_backward", backward(extreme_slopes<Before>)));
}

template <class T>
void running_sum(Call<T>& call, bool mirrored) {
  const auto& options = call.options.template as<CumsumOptions>();
  const Tensor<T>& x = call.in[0];
  const int axis = wrap_axis(options.axis, x.shape.size());
  const std::int64_t length = x.shape[axis];
  for_each_line(x.shape, axis, [&](const auto& line) {
    T total = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t at = line[options.reverse != mirrored ? length - 1 - i : i];
      call.out[0].values(at) = options.exclusive ? total : total + x.values(at);
      total += x.values(at);
    }
  });
}

/// Calls `visit(positions)` for each line of a running product, in the order of its factors.
template <class T, class Visit>
void for_each_product(const Call<T>& call, const Visit& visit) {
  const auto& o = call.options.template as<CumprodOptions>();
  const Shape& shape = call.in[0].shape;
  for_each_line(shape, wrap_axis(o.axis, shape.size()), [&](const auto& line) {
    std::vector<std::int64_t> positions(line.size());
    for (std::int64_t i = 0; i < line.size(); ++i)
      positions[o.reverse ? line.size() - 1 - i : i] = line[i];
    visit(positions, o.exclusive);
  });
}

template <class T>
void running_product(Call<T>& call) {
  for_each_product(call, [&](const std::vector<std::int64_t>& positions, bool exclusive) {
    T product = 1;
    for (const std::int64_t i : positions) {
      call.out[0].values(i) = exclusive ? product : product * call.in[0].values(i);
      product *= call.in[0].values(i);
    }
  });
}

void running_product_gradient(Real& call) {
  for_each_product(call, [&](const std::vector<std::int64_t>& positions, bool exclusive) {
    for (const std::int64_t i : positions) {
      double others = 1;
      bool is_factor = false;
      for (const std::int64_t j : positions) {
        if (exclusive && is_factor) call.out[0].values(i) += call.in[0].values(j) * others;
        is_factor = is_factor || j == i;
        if (j != i) others *= call.in[1].values(j);
        if (!exclusive && is_factor) call.out[0].values(i) += call.in[0].values(j) * others;
      }
    }
  });
}

}  // namespace

void add_reduce_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const char* op, const auto& reduce) {
    kernels.push_back(kernel_for_all_dtypes(op, forward(reduce)));
  };
  add("sum", [](const auto& x, const auto&) { return sum_of(x); });
  add("prod", [](const auto& x, const auto&) { return product_of(x); });
  add("all", [](const auto& x, const auto&) { return std::ranges::count(x, 0) == 0; });
  add("any", [](const auto& x, const auto&) { return std::ranges::count(x, 0) < std::ssize(x); });
  add_extreme<std::ranges::less>(kernels, "min");
  add_extreme<std::ranges::greater>(kernels, "max");
  kernels.insert(kernels.end(),
                 {
                     kernel("mean", forward(mean_of)),
                     kernel("variance", forward(variance_of)),
                     kernel("sum_backward", backward([](Values x, const ReducedAxes&) {
                              std::ranges::fill(x, 1);
                              return x;
                            })),
                     kernel("mean_backward", backward([](Values x, const ReducedAxes& axes) {
                              std::ranges::fill(x, 1 / static_cast<double>(axes.count));
                              return x;
                            })),
                     kernel("prod_backward", backward(product_slopes)),
                     kernel("variance_backward", backward(variance_slopes)),
                     kernel_for_all_dtypes("cumsum", [](auto& call) { running_sum(call, false); }),
                     kernel("cumsum_backward", [](Real& call) { running_sum(call, true); }),
                 });
  kernels.push_back(kernel("cumprod", running_product<double>, running_product<std::int64_t>));
  kernels.push_back(kernel("cumprod_backward", running_product_gradient));
}

}  // namespace opweave::reference
