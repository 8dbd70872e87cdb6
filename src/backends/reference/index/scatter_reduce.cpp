#include "backends/reference/index/scatter_reduce.hpp"

#include <algorithm>
#include <cmath>

#include "backends/reference/tensor.hpp"
#include "opweave/ops/indexing.hpp"

namespace opweave::reference {
namespace {

using enum ScatterReducer;

/// Stands for an element of `x` itself among the positions in `source`.
constexpr std::int64_t kSelf = -1;

/// For each element of `x`, what it reduces.
template <class T>
std::vector<std::vector<std::int64_t>> terms_of(const Call<T>& call, const Selection& s) {
  const bool include_self = call.options.template as<ScatterReduceOptions>().include_self;
  std::vector terms(s.table.product(), std::vector<std::int64_t>(include_self ? 1 : 0, kSelf));
  const Tensor<T>& indices = call.in[s.first_input];
  for_each_index(s.positions, [&](Dims index) {
    const std::int64_t from = indices.position(index);
    index[s.axis] = position_on_axis(call.problem, s, indices.values(from));
    terms[call.in[0].position(index)].push_back(from);
  });
  return terms;
}

template <class T>
T reduced(ScatterReducer reducer, const std::vector<T>& values) {
  T result = values[0];
  for (const T value : std::span(values).subspan(1)) {
    if (reducer == sum || reducer == mean) {
      result += value;
    } else if (reducer == prod) {
      result *= value;
    } else if (std::isnan(value) || (reducer == amax ? value > result : value < result)) {
      result = value;
    }
  }
  if (reducer != mean) return result;
  const auto count = static_cast<T>(values.size());
  if constexpr (std::is_integral_v<T>) result -= ((result % count) + count) % count;
  return result / count;
}

template <class T>
std::vector<T> values_at(const std::vector<std::int64_t>& terms, T self, const Tensor<T>& source) {
  std::vector<T> values(terms.size());
  std::ranges::transform(terms, values.begin(), [&](std::int64_t term) {
    return term == kSelf ? self : source.values(term);
  });
  return values;
}

template <class T>
void forward(Call<T>& call) {
  const ScatterReducer reducer = call.options.template as<ScatterReduceOptions>().reduction;
  const auto terms = terms_of(call, selection_of(call.problem));
  for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
    const T self = call.in[0].values(i);
    call.out[0].values(i) =
        terms[i].empty() ? self : reduced(reducer, values_at(terms[i], self, call.in[2]));
  }
}

double gradient(ScatterReducer reducer, double grad, std::vector<double> values, std::size_t k) {
  if (reducer == sum) return grad;
  if (reducer == mean) return grad / static_cast<double>(values.size());
  if (reducer == prod) {
    values[k] = 1;
    return grad * reduced(prod, values);
  }
  const double extreme = reduced(reducer, values);
  if (std::isnan(extreme)) return extreme;
  return values[k] == extreme ? grad / static_cast<double>(std::ranges::count(values, extreme)) : 0;
}

void backward(Real& call) {
  const ScatterReducer reducer = call.options.as<ScatterReduceOptions>().reduction;
  const auto terms = terms_of(call, selection_of(call.problem));
  for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
    const double grad = call.in[0].values(i);
    if (terms[i].empty()) call.out[0].values(i) = grad;
    const std::vector<double> values = values_at(terms[i], call.in[1].values(i), call.in[3]);
    for (std::size_t k = 0; k < values.size(); ++k) {
      double& to = terms[i][k] == kSelf ? call.out[0].values(i) : call.out[1].values(terms[i][k]);
      to = gradient(reducer, grad, values, k);
    }
  }
}

}  // namespace

std::int64_t position_on_axis(const Problem& problem, const Selection& s, long double index) {
  const std::int64_t size = s.table[s.axis];
  if (index < -size || index >= size) {
    const auto shown = static_cast<std::int64_t>(std::min<long double>(index, INT64_MAX));
    index_out_of_range(s, 0, problem.input_name(s.first_input), text(shown));
  }
  return static_cast<std::int64_t>(index < 0 ? index + size : index);
}

void add_scatter_reduce_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("scatter_reduce", forward<double>, forward<std::int64_t>));
  kernels.push_back(kernel("scatter_reduce_backward", backward));
}

}  // namespace opweave::reference
