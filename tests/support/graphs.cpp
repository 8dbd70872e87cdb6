#include "support/graphs.hpp"

#include <algorithm>
#include <cmath>

namespace opweave::testing {
namespace {

/// Every value keeps four axes, so that any can feed any call.
class RandomCalls {
 public:
  RandomCalls(unsigned seed, std::vector<Array> inputs)
      : random_(seed), values_(std::move(inputs)) {}

  std::vector<Array> outputs() {
    for (int i = 0; i < 25; ++i) {
      const Array next = call(recent());
      values_.push_back(next.size() > 2000 ? next.slice(1, {0, 2}).slice(2, {0, 4}) : next);
    }
    return {values_.back(), recent(), values_[below(values_.size())], values_[values_.size() - 2]};
  }

 private:
  int below(std::size_t end) { return static_cast<int>(random_() % end); }
  Array constant(const Shape& shape) { return noise(shape, random_()); }
  Array recent() {
    return values_[values_.size() - 1 - below(std::min<std::size_t>(values_.size(), 3))];
  }

  /// An earlier value of this shape but for one axis, or else a function of `x`.
  Array partner(const Array& x, int free_axis = -1) {
    std::vector<Array> fitting = {abs(x)};
    for (const Array& other : values_) {
      Shape shape = other.shape();
      if (free_axis >= 0) shape[free_axis] = x.shape()[free_axis];
      if (shape == x.shape()) fitting.push_back(other);
    }
    return fitting[below(fitting.size())];
  }

  Array convolved(const Array& x) {
    const std::int64_t size = 1 + (2 * below(2));
    const std::int64_t channels = std::int64_t{2} << below(4);
    const Array weights =
        mul(constant({channels, x.shape()[1], size, size}),
            full({}, 1 / std::sqrt(static_cast<float>(x.shape()[1] * size * size))));
    const Array bias = below(2) == 0 ? constant({channels}) : Array();
    return conv(x, weights, bias, {.padding = size / 2});
  }

  Array normalized(const Array& x) {
    const Shape channels = {x.shape()[1]};
    const Array mean = constant(channels);
    const Array variance = exp(constant(channels));
    const Array scale = constant(channels);
    return batch_norm(x, mean, variance, scale, below(2) == 0 ? mean : Array());
  }

  Array call(const Array& x) {
    const int axis = below(4);
    const Shape& shape = x.shape();
    switch (below(22)) {
      case 0: return convolved(x);
      case 1: return relu(normalized(convolved(x)));
      case 2: return normalized(x);
      case 3: return add(x, partner(x));
      case 4: return mul(tanh(x), partner(x));
      case 5: return sub(constant({shape[1], 1, 1}), x);
      case 6: return gelu(x);
      case 7: return mul(x, sigmoid(x));
      case 8: return concat(std::array{neg(x), partner(x, axis)}, {axis});
      case 9: return concat(std::array{x, cos(x), x}, {axis});
      case 10: return x.slice(axis, {.start = shape[axis] / 2});
      case 11: return x.slice(axis, {.step = below(2) == 0 ? -1 : 2});
      case 12: return x.transpose(axis, below(4));
      case 13: return x.reshape({shape[0], shape[2], shape[1], shape[3]});
      case 14: return max_pool(x, {.kernel = 3, .stride = 1, .padding = 1});
      case 15: return softmax(x, {axis});
      case 16: return mean(x, {.axes = Dims(axis), .keep_dims = true}).broadcast_to(shape);
      case 17: return split(x, {.sizes = 2, .axis = axis}).back();
      case 18: return clamp(x, {0, 6});
      case 19: {
        const Array product = matmul(x, constant({shape[3], 4}));
        return tanh(add(product, constant({4})));
      }
      case 20: {
        const Array y = sin(x);
        return add(x, partner(x), below(2) == 0 ? into(y) : add_to(y));
      }
      default: return x.astype(DType::f64).astype(DType::f32);
    }
  }

  std::mt19937 random_;
  std::vector<Array> values_;
};

}  // namespace

Array noise(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(shape.product());
  for (float& value : values) value = (static_cast<float>(random() >> 8) * 0x1p-23F) - 1;
  return Array::from_values(shape, values);
}

Graph graph_of(std::function<Array(const Array&, const NamedArrays&)> body, NamedArrays weights) {
  return {.inputs = {{"x"}},
          .weights = std::move(weights),
          .body = [body = std::move(body)](const NamedArrays& arrays) {
            return std::vector{body(arrays.at("x"), arrays)};
          }};
}

std::vector<std::string> steps_for(Engine& engine, const Array& x) {
  std::vector<std::string> operations;
  for (const EngineReport::Step& step : engine.explain({{"x", x}}).steps)
    operations.push_back(step.operation);
  return operations;
}

::testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype())
    return ::testing::AssertionFailure() << "it is " << to_string(actual.descriptor());
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::abs(value));
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got[i] - wanted[i]) <= tolerance * scale))
      return ::testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", expected " << wanted[i];
  }
  return ::testing::AssertionSuccess();
}

Graph random_graph(unsigned seed) {
  return {.inputs = {{"x"}, {"y"}}, .body = [seed](const NamedArrays& arrays) {
            return RandomCalls(seed, {arrays.at("x"), arrays.at("y")}).outputs();
          }};
}

void check_random_graph(unsigned seed, const Policy& policy, const EngineOptions& options) {
  SCOPED_TRACE(::testing::Message() << "seed " << seed);
  const Graph graph = random_graph(seed);
  const Shape shape = {1 + (seed % 2), 8, 4, 3 + (seed % 3)};
  const Array x = noise(shape, seed);
  const Array y = noise(shape, seed + 1);
  const std::vector<Array> expected = graph.body({{"x", x}, {"y", y}});
  Engine engine(graph, policy, options);

  const char* const layouts[] = {"nchw", "nhwc", "nChw8c", "nChw16c"};
  for (unsigned round = 0; round < 4; ++round) {
    const bool plain = round < 2;
    const std::array inputs = {(plain ? x : x.to_layout(layouts[seed % 4])).to(policy.device),
                               (plain ? y : y.to_layout("nhwc")).to(policy.device)};
    std::vector<Array> outputs(expected.size());
    for (std::size_t i = 0; !plain && i < outputs.size(); ++i)
      outputs[i] = full(expected[i].shape(), kNaN, layouts[(seed + i) % 4]).to(policy.device);
    // The last round writes over an input, if an output has its shape.
    const auto same = std::ranges::find(expected, shape, &Array::shape);
    if (round == 3 && same != expected.end()) outputs[same - expected.begin()] = inputs[0];
    engine.run(inputs, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      ASSERT_TRUE(is_close(outputs[i], expected[i]))
          << "output " << i << " of round " << round << '\n'
          << to_string(engine.explain({{"x", inputs[0]}, {"y", inputs[1]}}));
    }
  }
}

}  // namespace opweave::testing
