#include "support/extreme_graphs.hpp"

#include <cmath>
#include <numbers>

#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

const Shape kImage = {2, 4, 4, 8};

/// What exporters write for the operators that the passes put together. Each pattern takes and
/// gives an array of the shape kImage.
class Patterns {
 public:
  Patterns(unsigned seed, DType dtype, const NamedArrays& arrays)
      : random_(seed), graph_dtype_(dtype), arrays_(arrays), dtype_(arrays.at("x").dtype()) {}

  std::vector<Array> outputs() {
    const Array& x = at("x");
    std::vector all = {activated(x), normalized(x), layer(x), attended(x), rotated(x)};
    all.push_back(activated(add(layer(x), at("y"))));
    if (!is_half(graph_dtype_)) all.push_back(quantized());
    return all;
  }

 private:
  int below(int end) { return static_cast<int>(random_() % end); }
  const Array& at(const char* name) const { return arrays_.at(name); }
  Array per_channel(const char* name) const { return at(name).reshape({4, 1, 1}); }
  /// Rounded to the graph's dtype also when the pattern runs in f64.
  Array number(double value) const {
    return Array::from_values<double>({}, {value}).astype(graph_dtype_).astype(dtype_);
  }
  static Array row_mean(const Array& x) { return mean(x, {.axes = -1, .keep_dims = true}); }

  Array activated(const Array& x) {
    const auto gelu_with = [&](const Array& gate) {
      return mul(mul(x, number(0.5)), add(gate, number(1)));
    };
    switch (below(7)) {
      case 0: return gelu_with(erf(div(x, number(std::numbers::sqrt2))));
      case 1:
        return gelu_with(tanh(mul(add(x, mul(pow(x, number(3)), number(0.044715))),
                                  number(std::sqrt(2 / std::numbers::pi)))));
      case 2: return mul(x, sigmoid(x));
      case 3: return div(mul(x, clamp(add(x, number(3)), {0, 6})), number(6));
      case 4: return div(minimum(maximum(add(x, number(3)), number(0)), number(6)), number(6));
      case 5: return clamp(x, {0, 6});
      default: return clamp(x, {.min = 0});
    }
  }

  Array normalized(const Array& x) {
    if (below(3) == 0) {
      const Array groups = instance_norm(x.reshape({2, 2, -1}), at("gamma").slice(0, {0, 2}),
                                         at("mean").slice(0, {0, 2}));
      return add(mul(groups.reshape(kImage), per_channel("gamma")), per_channel("beta"));
    }
    const bool centers = below(2) == 0;
    const Array y = centers ? sub(x, row_mean(x)) : x;
    const Array scaled = mul(div(y, sqrt(add(row_mean(mul(y, y)), number(1e-3)))), at("row"));
    return centers ? add(scaled, at("row")) : scaled;
  }

  Array layer(const Array& x) {
    const auto with_norm = [&](const Array& y) {
      return batch_norm(y, at("mean"), abs(at("variance")), at("gamma"), at("beta"));
    };
    switch (below(6)) {
      case 0: return add(matmul(x, at("matrix")), at("row"));
      case 1: return add(conv(x, at("filters")), per_channel("beta"));
      case 2: return with_norm(conv_transpose(x, at("filters")));
      case 3:
        return with_norm(linear(x.reshape({-1, 4}), at("filters").reshape({4, 4}))).reshape(kImage);
      case 4: return with_norm(x);
      default: return with_norm(conv(x, at("filters"), at("bias")));
    }
  }

  Array attended(const Array& query) {
    const Array scale = number(below(4) == 0 ? 2 : 0.125);
    const Array keys = at("y").transpose();
    Array scores = below(2) == 0 ? mul(matmul(query, keys), scale)
                                 : matmul(mul(query, scale), mul(keys, scale));
    // The first query sees no key.
    const Array seen = greater(iota({4, 1}), iota({4}));
    const double lowest = is_half(graph_dtype_) ? -kInfinity : std::numeric_limits<float>::lowest();
    const Array fill = number(below(2) == 0 ? lowest : -kInfinity);
    const int masking = below(6);
    if (masking == 1 || masking == 2) scores = add(scores, at("filters").reshape({4, 4}));
    if (masking >= 2 && masking <= 4) scores = where(seen, scores, fill);
    if (masking == 4) scores = add(scores, at("beta"));
    if (masking == 5) scores = add(scores, where(seen, number(0), fill));
    const Array weights = softmax(scores);
    return matmul(below(2) == 0 ? where(is_nan(weights), number(0), weights) : weights, at("z"));
  }

  Array rotated(const Array& x) {
    const Array angles = at("filters").reshape({4, 4});
    const Array twice = concat(std::array{angles, angles}, {-1});
    const Array turned = concat(std::array{neg(x.slice(-1, {4})), x.slice(-1, {0, 4})}, {-1});
    return add(mul(x, cos(twice)), mul(turned, sin(twice)));
  }

  /// The scales are made of weights. The result is left real, since one rounding the other way
  /// would move a quantized one by a whole step.
  Array quantized() {
    const auto scale = [&](const char* name) {
      return div(max(abs(at(name))).astype(DType::f32), full({}, 64));
    };
    const auto codes = [&](const Shape& shape) {
      return mul(noise(shape, random_()), full({}, 127)).astype(DType::s8);
    };
    const Quantization input{scale("gamma"), full({}, 3).astype(DType::s8)};
    const Array values = quantize(at("x").astype(DType::f32), {full({}, 0.01), input.zero_point});
    const Array x = dequantize({values, input.scale, input.zero_point});
    const auto weights = [&](const Shape& shape) {
      return dequantize({codes(shape), at("beta").astype(DType::f32)}, {0}).astype(dtype_);
    };
    switch (below(5)) {
      case 0: return relu(conv(x.astype(dtype_), weights({4, 4, 1, 1}), at("bias")));
      case 1:
        return matmul(x.astype(dtype_), dequantize({codes({8, 8}), scale("mean")}).astype(dtype_));
      case 2: return max_pool(x, {.kernel = 3, .stride = 1, .padding = 1}).astype(dtype_);
      case 3: return avg_pool(x.astype(dtype_), {.kernel = 3, .stride = 1, .padding = 1});
      default: return quantize(x.transpose(1, 2), input).astype(dtype_);
    }
  }

  std::mt19937 random_;
  DType graph_dtype_;
  const NamedArrays& arrays_;
  DType dtype_;
};

/// Noise in these shapes. `extremes` of the elements are then replaced, each in a random array.
NamedArrays draw(const std::map<std::string, Shape>& shapes, DType dtype, int extremes,
                 std::mt19937& random) {
  const bool is_f16 = dtype == DType::f16;
  const float largest = is_f16 ? 65504 : std::numeric_limits<float>::max();
  const float root = std::sqrt(largest);
  const Floats choices = {kNaN,     kInfinity,   0,
                          largest,  largest / 3, root,
                          1 / root, 1 / largest, is_f16 ? 1e-7F : 1e-44F};
  std::vector<Floats> values;
  values.reserve(shapes.size());
  for (const auto& [name, shape] : shapes) values.push_back(noise(shape, random()).to_vector());
  for (int i = 0; i < extremes; ++i) {
    Floats& array = values[random() % values.size()];
    const float extreme = choices[random() % choices.size()];
    float& element = array[random() % array.size()];
    element = std::copysign(extreme, element);
  }
  NamedArrays arrays;
  for (auto next = values.begin(); const auto& [name, shape] : shapes)
    arrays[name] = Array::from_values(shape, *next++).astype(dtype);
  return arrays;
}

bool is_near(double a, double b, double tolerance) {
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::abs(a - b) <= tolerance * (std::abs(b) + 1);
}

void expect_eager_results(Engine& engine, const Graph& graph, const NamedArrays& inputs) {
  NamedArrays arrays = graph.weights;
  NamedArrays on_device;
  for (const auto& [name, input] : inputs) {
    arrays[name] = input;
    on_device[name] = input.to(engine.policy().device);
  }
  const std::vector<Array> eager = graph.body(arrays);
  for (auto& [name, array] : arrays) array = array.astype(DType::f64);
  const std::vector<Array> exact = graph.body(arrays);
  const std::vector<Array> results = engine.run(on_device);

  const double tolerance = is_half(results[0].dtype()) ? 4e-2 : 1e-3;
  std::int64_t checked = 0;
  for (std::size_t output = 0; output < results.size(); ++output) {
    const std::vector<double> got = results[output].to_vector<double>();
    const std::vector<double> wanted = eager[output].to_vector<double>();
    const std::vector<double> precise = exact[output].to_vector<double>();
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (!is_near(wanted[i], precise[i], tolerance / 16)) continue;
      ++checked;
      ASSERT_TRUE(is_near(got[i], wanted[i], tolerance))
          << "element " << i << " of output " << output << " is " << got[i] << ", expected "
          << wanted[i] << '\n'
          << to_string(engine.explain(on_device));
    }
  }
  EXPECT_GT(checked, std::ssize(results) * kImage.product() / 2);
}

}  // namespace

void check_extreme_graph(unsigned seed, const Policy& policy, const EngineOptions& options) {
  SCOPED_TRACE(::testing::Message() << "seed " << seed);
  const DType dtype = seed % 4 == 3 ? DType::f16 : DType::f32;
  const std::map<std::string, Shape> inputs = {{"x", kImage}, {"y", kImage}, {"z", kImage}};
  const std::map<std::string, Shape> weights = {
      {"filters", {4, 4, 1, 1}}, {"matrix", {8, 8}}, {"row", {8}}, {"bias", {4}}, {"mean", {4}},
      {"variance", {4}},         {"gamma", {4}},     {"beta", {4}}};
  std::mt19937 random(seed);
  Graph graph{.inputs = {{"x", dtype}, {"y", dtype}, {"z", dtype}},
              .weights = draw(weights, dtype, 0, random),
              .body = [=](const NamedArrays& a) { return Patterns(seed, dtype, a).outputs(); }};
  Engine engine(graph, policy, options);
  expect_eager_results(engine, graph, draw(inputs, dtype, 9, random));

  graph.weights = draw(weights, dtype, 3, random);
  engine.refit(graph.weights);
  expect_eager_results(engine, graph, draw(inputs, dtype, 3, random));

  graph.weights = draw(weights, dtype, 3, random);
  Engine second(graph, policy, options);
  expect_eager_results(second, graph, draw(inputs, dtype, 3, random));
}

}  // namespace opweave::testing
