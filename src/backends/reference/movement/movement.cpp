#include "opweave/ops/movement.hpp"

#include <algorithm>

#include "backends/reference/tensor.hpp"
#include "ops/movement/margins.hpp"
#include "ops/movement/numbers.hpp"

namespace opweave::reference {
namespace {

template <class T>
void copy(Call<T>& call) {
  call.out[0].values = call.in[0].values;
}

/// Calls `visit` with each element of the parts and the matching element of the whole.
template <class T, class Visit>
void for_each_pair(std::vector<Tensor<T>>& parts, Tensor<T>& whole, std::int64_t given_axis,
                   const Visit& visit) {
  const int axis = wrap_axis(given_axis, whole.shape.size());
  std::int64_t start = 0;
  for (Tensor<T>& part : parts) {
    for_each_index(part.shape, [&](const Dims& index) {
      Dims shifted = index;
      shifted[axis] += start;
      visit(part[index], whole[shifted]);
    });
    start += part.shape[axis];
  }
}

template <class T>
void concat(Call<T>& call) {
  for_each_pair(call.in, call.out[0], call.options.template as<ConcatOptions>().axis,
                [](T part, T& whole) { whole = part; });
}

template <class T>
void split(Call<T>& call) {
  for_each_pair(call.out, call.in[0], call.options.template as<SplitOptions>().axis,
                [](T& part, T whole) { part = whole; });
}

/// The index in `shape` from which an element of the padded array comes. Empty for the constant.
std::optional<Dims> unpadded(Dims index, const Shape& shape, const Margins& margins) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t last = shape[axis] - 1;
    std::int64_t& i = index[axis] -= margins.before[axis];
    if (i >= 0 && i <= last) continue;
    switch (margins.mode) {
      case PadMode::constant: return std::nullopt;
      case PadMode::reflect: i = i < 0 ? -i : (2 * last) - i; break;
      case PadMode::replicate: i = std::clamp<std::int64_t>(i, 0, last); break;
      case PadMode::circular: i = (i + shape[axis]) % shape[axis]; break;
    }
  }
  return index;
}

template <class T>
void pad(Call<T>& call) {
  const auto& options = call.options.template as<PadOptions>();
  const Margins margins(call.problem);
  if (options.mode == PadMode::constant) {
    call.out[0].values =
        std::get<T>(constant_for(call.problem.result().dtype, options.value, options.integer));
  }
  for_each_index(call.out[0].shape, [&](const Dims& index) {
    if (const auto from = unpadded(index, call.in[0].shape, margins)) {
      call.out[0][index] = call.in[0][*from];
    }
  });
}

void pad_backward(Real& call) {
  const Margins margins(call.problem);
  for_each_index(call.in[0].shape, [&](const Dims& index) {
    if (const auto to = unpadded(index, call.out[0].shape, margins)) {
      call.out[0][*to] += call.in[0][index];
    }
  });
}

template <class T>
void fill(Call<T>& call) {
  const auto& options = call.options.template as<FillOptions>();
  call.out[0].values = std::get<T>(constant_for(options.dtype, options.value, options.integer));
}

template <class T>
void range(Call<T>& call) {
  // Every element fits in 64 bits, but its distance from the start may not.
  using Wide = std::conditional_t<std::is_integral_v<T>, __int128, double>;
  const auto [start, step, count] = progression_of(call.options.template as<RangeOptions>());
  for (std::int64_t i = 0; i < count; ++i) {
    call.out[0].values(i) = static_cast<T>(std::get<T>(start) + (Wide(i) * std::get<T>(step)));
  }
}

}  // namespace

void add_movement_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("copy", copy<double>, copy<std::int64_t>));
  kernels.push_back(kernel("concat", concat<double>, concat<std::int64_t>));
  kernels.push_back(kernel("split", split<double>, split<std::int64_t>));
  kernels.push_back(kernel("pad", pad<double>, pad<std::int64_t>));
  kernels.push_back(kernel("pad_backward", pad_backward));
  kernels.push_back(kernel("fill", fill<double>, fill<std::int64_t>));
  kernels.push_back(kernel("range", range<double>, range<std::int64_t>));
}

}  // namespace opweave::reference
