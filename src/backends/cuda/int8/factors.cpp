#include "backends/cuda/int8/factors.hpp"

#include <algorithm>

#include "backends/cuda/planning.hpp"
#include "core/checked.hpp"
#include "core/layout/indices.hpp"
#include "core/layout/views.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/gemm/matmul.hpp"

namespace opweave::cuda {
namespace {

using kernels::Loop;
using kernels::cuda::Factor;
using kernels::cuda::kBytesInWord;

constexpr auto kMatrices = &FactorLoops::matrices;
constexpr auto kLines = &FactorLoops::lines;
constexpr auto kTerms = &FactorLoops::terms;

/// Unless `d` has adjacent elements along `axis`, makes it dense with that as its innermost.
const Descriptor& make_adjacent(Descriptor& d, int axis) {
  if (d.is_strided() && (d.shape()[axis] <= 1 || d.strides()[axis] == 1)) return d;
  Dims order = Dims::iota(d.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return d = Descriptor::dense(d.dtype(), d.shape(), order);
}

std::array<FactorLoops, 2> convolution_factors(const Problem& problem, Plan& plan) {
  const Convolution c = convolution_of(problem);
  const Window& w = c.window;
  const std::int64_t channels = c.weights[1];
  const std::int64_t filters = c.weights[0] / c.groups;
  FactorLoops x{make_adjacent(plan.inputs[0], 1)};
  FactorLoops weights{make_adjacent(plan.inputs[1], 1)};
  x.add(kMatrices, c.groups, 1, channels);
  x.add(kLines, c.source[0], 0);
  weights.add(kMatrices, c.groups, 0, filters);
  weights.add(kLines, filters, 0);
  for (int i = 0; i < w.rank(); ++i) {
    if (w.padding[i] != 0 || w.padding_end[i] != 0) x.open(i + 2, w.padding[i]);
    x.add(kLines, w.output[i], i + 2, w.stride[i]);
    x.add(kTerms, w.kernel[i], i + 2, w.dilation[i]);
    weights.add(kTerms, w.kernel[i], i + 2);
  }
  x.add(kTerms, channels, 1);
  weights.add(kTerms, channels, 1);
  return {x, weights};
}

/// The factors of quantized_matmul. If the batch shares one matrix of weights, the batch axes of x
/// fold into the rows of a single matrix.
std::array<FactorLoops, 2> matrix_factors(const Problem& problem, Plan& plan) {
  const Shape& x_shape = problem.input(0).shape();
  const Shape& weights_shape = problem.input(1).shape();
  const Shape batch = *broadcast_shapes(batch_of(x_shape), batch_of(weights_shape));
  const std::int64_t rows = x_shape.size() > 1 ? x_shape[x_shape.size() - 2] : 1;
  const auto stack = [&](const Descriptor& d, std::int64_t down, std::int64_t across) {
    Shape shape = batch;
    shape.append(Dims{down, across});
    return FactorLoops{views::broadcast(d, shape)->descriptor};
  };
  FactorLoops x = stack(make_adjacent(plan.inputs[0], x_shape.size() - 1), rows, x_shape.back());
  FactorLoops weights = stack(make_adjacent(plan.inputs[1], weights_shape.size() - 2),
                              x_shape.back(), weights_shape.back());
  const bool shares_weights = batch_of(weights_shape).product() == 1;
  for (int axis = 0; axis < batch.size(); ++axis) {
    x.add(shares_weights ? kLines : kMatrices, batch[axis], axis);
    if (!shares_weights) weights.add(kMatrices, batch[axis], axis);
  }
  x.add(kLines, rows, batch.size());
  x.add(kTerms, x_shape.back(), batch.size() + 1);
  weights.add(kLines, weights_shape.back(), batch.size() + 1);
  weights.add(kTerms, x_shape.back(), batch.size());
  return {x, weights};
}

std::array<FactorInput, 2> factors_of(const Problem& problem, Plan& plan, bool convolves) {
  const QuantizedOperands o(problem);
  const auto loops = convolves ? convolution_factors(problem, plan) : matrix_factors(problem, plan);
  return {FactorInput(plan, o.x, loops[0]), FactorInput(plan, o.weights, loops[1])};
}

std::int64_t count_of(std::span<const Loop> loops) {
  std::int64_t count = 1;
  for (const Loop& loop : loops) count = checked_mul(count, loop.size);
  return count;
}

bool lies_in_words(const FactorLoops& f) {
  if (f.terms.empty() || f.terms.back().strides != kernels::Steps{1}) return false;
  std::int64_t steps = f.terms.back().size | f.origin[Factor::offset];
  const std::span<const Loop> outer_terms = std::span(f.terms).first(f.terms.size() - 1);
  for (const auto& list : {std::span(f.matrices), std::span(f.lines), outer_terms}) {
    for (const Loop& loop : list) steps |= loop.strides[Factor::offset];
  }
  return steps % kBytesInWord == 0;
}

}  // namespace

void FactorLoops::add(std::vector<Loop> FactorLoops::* list, std::int64_t size, int axis,
                      std::int64_t count) {
  if (size == 1) return;
  Loop loop{size, {checked_mul(count, array.strides()[axis])}};
  for (int i = 0; i < open_axes.size(); ++i) {
    if (open_axes[i] == axis) loop.strides[Factor::position + i] = count;
  }
  (this->*list).push_back(loop);
}

void FactorLoops::open(int axis, std::int64_t before) {
  origin[Factor::offset] =
      checked_add(origin[Factor::offset], checked_mul(-before, array.strides()[axis]));
  origin[Factor::position + open_axes.size()] = -before;
  open_axes.push_back(axis);
}

FactorInput::FactorInput(Plan& plan, const QuantizedOperands::Part& part, FactorLoops loops)
    : part_(part),
      loops_(std::move(loops)),
      zero_points_(plan, part.zero_point),
      matrices_(count_of(loops_.matrices)) {
  for (const auto list : {kMatrices, kLines, kTerms}) loops_.*list = joined(loops_.*list);
  std::vector<Loop> all_lines = loops_.matrices;
  all_lines.insert(all_lines.end(), loops_.lines.begin(), loops_.lines.end());
  factor_.lines = Factor::Loops(joined(all_lines));
  factor_.lines_in_matrix = count_of(loops_.lines);
  factor_.terms = Factor::Loops(loops_.terms);
  std::copy_n(loops_.origin.begin(), std::size(factor_.origin.of), factor_.origin.of);
  for (const std::int64_t axis : loops_.open_axes)
    factor_.window_sizes[factor_.window_axes++] = loops_.array.shape()[static_cast<int>(axis)];
  factor_.is_signed = loops_.array.dtype() == DType::s8;
  factor_.in_words = lies_in_words(loops_);
}

Factor FactorInput::in(const Arguments& arguments) const {
  Factor factor = factor_;
  factor.values = arguments.input<std::uint8_t>(part_.values);
  factor.zero_points = zero_points_.in<std::uint8_t>(arguments);
  factor.in_words = factor.in_words && kernels::cuda::is_aligned(factor.values, kBytesInWord);
  return factor;
}

IntegerFactors::IntegerFactors(const Problem& problem, Plan& plan)
    : grouped_(problem.op->name == "quantized_conv"),
      factors_(factors_of(problem, plan, grouped_)) {}

kernels::cuda::Int8Gemm IntegerFactors::in(const Arguments& arguments) const {
  return {{factors_[0].in(arguments), factors_[1].in(arguments)}, factors_[0].matrices(), grouped_};
}

}  // namespace opweave::cuda
