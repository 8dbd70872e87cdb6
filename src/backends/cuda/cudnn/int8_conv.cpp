// quantized_conv on cuDNN's s8 convolution, which needs no im2col copy. cuDNN would pad with 0 and
// not with the zero point, so it gets a copy of x that is already padded.

#include "backends/cuda/cudnn/images.hpp"
#include "backends/cuda/cudnn/kernels.hpp"
#include "backends/cuda/int8/vendor_passes.hpp"
#include "ops/conv/convolution.hpp"

namespace opweave::cudnn {
namespace {

constexpr int kWeights = 1;

/// Describes x with its padding as a factor whose lines are the channels of each pixel.
cuda::FactorInput padded_pixels(const Problem& problem, Plan& plan, const Window& w,
                                const Shape& padded) {
  cuda::FactorLoops x{plan.inputs[0]};
  x.add(&cuda::FactorLoops::lines, padded[0], 0);
  for (int i = 0; i < w.rank(); ++i) {
    if (padded[i + 2] != w.input[i]) x.open(i + 2, w.padding[i]);
    x.add(&cuda::FactorLoops::lines, padded[i + 2], i + 2);
  }
  x.add(&cuda::FactorLoops::terms, padded[1], 1);
  return {plan, QuantizedOperands(problem).x, x};
}

Recipe integer_conv(const Problem& problem) {
  const Convolution c = convolution_of(problem);
  if (c.groups > 1 || c.weights[1] % kMaxAlignment != 0 || c.weights[0] % 4 != 0)
    decline("it takes one group, with multiples of 16 channels and of 4 filters");
  Shape padded = c.source;
  Window inside = c.window;
  for (int i = 0; i < inside.rank(); ++i)
    padded[i + 2] += std::exchange(inside.padding[i], 0) + std::exchange(inside.padding_end[i], 0);

  const ImageLayout layout({});
  Recipe recipe{Plan(problem)};
  Plan& plan = recipe.plan;
  plan.inputs[kWeights] = layout.describe(problem.input(kWeights).dtype(), c.weights);
  const cuda::IntegerFactors factors(problem, plan);
  cuda::IntegerPasses::Copies copies;
  if (!factors[kWeights].is_signed() || input_alignment(problem, plan, kWeights) < kMaxAlignment)
    copies[kWeights] = cuda::ShiftedLayout{c.weights[0], factors[kWeights].terms()};
  const cuda::FactorInput pixels = padded_pixels(problem, plan, c.window, padded);
  const cuda::LinesPass x(plan, pixels, cuda::ShiftedLayout{pixels.lines_in_matrix(), padded[1]},
                          false);
  const auto passes =
      std::make_shared<const cuda::IntegerPasses>(problem, plan, factors, copies, c.weights[0]);

  BoundGraph& bound = recipe.graphs.emplace_back();
  const Tensor sums = layout.tensor(DType::i32, c.target);
  const TensorId source = bound.located(layout.tensor(DType::s8, padded),
                                        [x](const Arguments& a) { return x.values(a); });
  const TensorId weights =
      bound.located(layout.tensor(DType::s8, c.weights),
                    [passes](const Arguments& a) { return passes->values(kWeights, a); });
  const TensorId convolved = bound.intermediate(sums, DType::i32);
  const TensorId stored =
      bound.located(sums, [passes](const Arguments& a) { return passes->sums().in(a); });
  bound.add({Operation::conv, {source, weights}, {convolved}, sliding(inside)});
  // An identity node follows, because for the convolution alone the heuristic offers no engine with
  // tensor cores.
  bound.add({Operation::identity, {convolved}, {stored}});
  plan.detail = "s8 by s8";
  recipe.before = [x, passes](const Arguments& a) {
    x.run(a);
    passes->prepare(a);
  };
  plan.run = [passes](const Arguments& a) { passes->run_epilogue(a); };
  return recipe;
}

}  // namespace

void add_integer_conv_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel("quantized_conv", integer_conv));
}

}  // namespace opweave::cudnn
