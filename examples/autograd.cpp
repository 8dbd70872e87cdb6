// A tiny autograd framework on opweave. It trains a convolutional network with a residual branch
// to tell four kinds of stroke apart in noisy images.
//
// The framework has no code for layouts, temporaries or in-place work. For each gradient it only
// says "skip it", "write it" or "add it to what is there", and the output planner does the rest.

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <memory>
#include <random>
#include <vector>

#include "opweave/opweave.hpp"

namespace {

namespace ow = opweave;
using ow::Array;

struct Node {
  Array value;
  bool needs_grad = true;
  /// Absent until a backward step contributes to it.
  Array grad = {};

  /// Where the next contribution goes.
  ow::Output next_grad() const {
    if (!needs_grad) return ow::skip();
    return grad ? ow::add_to(grad) : ow::Output{};
  }
};

using Variable = std::shared_ptr<Node>;

Variable constant(const Array& value) { return std::make_shared<Node>(value, false); }

/// Runs operators and remembers, for each, how to send a gradient back through it.
class Tape {
 public:
  Variable conv(const Variable& x, const Variable& weights) {
    const ow::ConvOptions same_size{.padding = 1};
    return record(ow::conv(x->value, weights->value, {}, same_size), [=](const Node& y) {
      const auto grads = ow::conv_backward(y.grad, x->value, weights->value, same_size,
                                           {x->next_grad(), weights->next_grad(), ow::skip()});
      x->grad = grads.x;
      weights->grad = grads.weights;
    });
  }

  Variable group_norm(const Variable& x, const Variable& scale, const Variable& bias) {
    const ow::GroupNormOptions options{.groups = 4};
    const auto saved = ow::group_norm_saving(x->value, scale->value, bias->value, options);
    return record(saved.result, [=](const Node& y) {
      const auto grads = ow::group_norm_backward(
          y.grad, x->value, saved.mean, saved.rstd, scale->value, bias->value, options,
          {x->next_grad(), scale->next_grad(), bias->next_grad()});
      x->grad = grads.x;
      scale->grad = grads.scale;
      bias->grad = grads.bias;
    });
  }

  Variable relu(const Variable& x) {
    return record(ow::relu(x->value), [=](const Node& y) {
      x->grad = ow::relu_backward(y.grad, y.value, x->next_grad());
    });
  }

  Variable add(const Variable& a, const Variable& b) {
    return record(ow::add(a->value, b->value), [=](const Node& y) {
      for (const Variable& term : {a, b}) term->grad = ow::copy(y.grad, {}, term->next_grad());
    });
  }

  /// [N, C, H, W] to [N, C].
  Variable average(const Variable& x) {
    const ow::Dims axes = {2, 3};
    return record(ow::mean(x->value, {axes}), [=](const Node& y) {
      x->grad = ow::mean_backward(y.grad, x->value.shape(), {axes}, x->next_grad());
    });
  }

  Variable linear(const Variable& x, const Variable& weights, const Variable& bias) {
    return record(ow::linear(x->value, weights->value, bias->value), [=](const Node& y) {
      const auto grads =
          ow::linear_backward(y.grad, x->value, weights->value,
                              {x->next_grad(), weights->next_grad(), bias->next_grad()});
      x->grad = grads.x;
      weights->grad = grads.weights;
      bias->grad = grads.bias;
    });
  }

  Variable cross_entropy(const Variable& logits, const Array& labels) {
    return record(ow::cross_entropy(logits->value, labels), [=](const Node& y) {
      logits->grad =
          ow::cross_entropy_backward(y.grad, logits->value, labels, {}, {}, logits->next_grad());
    });
  }

  void backward(const Variable& loss) {
    loss->grad = ow::fill({.value = 1});
    for (; !steps_.empty(); steps_.pop_back()) steps_.back().backward(*steps_.back().result);
  }

 private:
  struct Step {
    Variable result;
    std::function<void(const Node&)> backward;
  };

  Variable record(const Array& value, std::function<void(const Node&)> backward) {
    return steps_.emplace_back(std::make_shared<Node>(value), std::move(backward)).result;
  }

  std::vector<Step> steps_;
};

/// Makes parameters, and updates them in place with AdamW.
class Parameters {
 public:
  Variable normal(const ow::Shape& shape, float mean, float deviation) {
    std::normal_distribution<float> unit;
    std::vector<float> values(shape.product());
    std::ranges::generate(values, [&] { return mean + (deviation * unit(random_)); });
    const Array value = Array::from_values(shape, values);
    return all_
        .emplace_back(std::make_shared<Node>(value), Array::zeros(value.descriptor()),
                      Array::zeros(value.descriptor()))
        .node;
  }

  void step() {
    ++steps_;
    for (auto& [node, first_moment, second_moment] : all_) {
      ow::adamw_step(node->value, node->grad, first_moment, second_moment,
                     {.learning_rate = 0.01, .step = steps_});
      node->grad = {};
    }
  }

 private:
  struct Parameter {
    Variable node;
    Array first_moment;
    Array second_moment;
  };

  std::vector<Parameter> all_;
  std::mt19937 random_{1};
  std::int64_t steps_ = 0;
};

constexpr int kChannels = 16;
constexpr int kClasses = 4;
constexpr int kSide = 12;

struct Layer {
  Layer(Parameters& parameters, int inputs)
      : weights(parameters.normal({kChannels, inputs, 3, 3}, 0, 0.1F)),
        scale(parameters.normal({kChannels}, 1, 0)),
        bias(parameters.normal({kChannels}, 0, 0)) {}

  Variable operator()(Tape& tape, const Variable& x) const {
    return tape.group_norm(tape.conv(x, weights), scale, bias);
  }

  Variable weights, scale, bias;
};

struct Network {
  Variable operator()(Tape& tape, const Array& images) const {
    // Both the branch and the sum read x, so its gradient has two contributions.
    const Variable x = tape.relu(stem(tape, constant(images)));
    const Variable branch = second(tape, tape.relu(first(tape, x)));
    return tape.linear(tape.average(tape.relu(tape.add(x, branch))), weights, bias);
  }

  Parameters parameters;
  Layer stem{parameters, 1};
  Layer first{parameters, kChannels};
  Layer second{parameters, kChannels};
  Variable weights = parameters.normal({kClasses, kChannels}, 0, 0.1F);
  Variable bias = parameters.normal({kClasses}, 0, 0);
};

/// Noisy images, each with a short stroke in one of four directions, and those directions.
std::pair<Array, Array> draw_strokes(std::mt19937& random, int count) {
  constexpr int kSteps[kClasses] = {1, kSide, kSide + 1, kSide - 1};
  std::normal_distribution<float> noise(0, 0.2F);
  std::uniform_int_distribution<int> place(2, kSide - 3);
  std::vector<float> pixels(count * kSide * kSide);
  std::ranges::generate(pixels, [&] { return noise(random); });
  std::vector<std::int64_t> labels(count);
  for (int image = 0; image < count; ++image) {
    labels[image] = static_cast<std::int64_t>(random() % kClasses);
    const int row = (image * kSide) + place(random);
    const int centre = (row * kSide) + place(random);
    for (int i = -2; i <= 2; ++i) pixels[centre + (i * kSteps[labels[image]])] += 1;
  }
  return {Array::from_values({count, 1, kSide, kSide}, pixels),
          Array::from_values({count}, labels)};
}

}  // namespace

int main() try {
  std::mt19937 random(0);
  Network network;
  for (int step = 1; step <= 200; ++step) {
    const auto [images, labels] = draw_strokes(random, 32);
    Tape tape;
    const Variable loss = tape.cross_entropy(network(tape, images), labels);
    tape.backward(loss);
    network.parameters.step();
    if (step % 40 == 0)
      std::cout << "step " << step << ": loss " << loss->value.to_vector()[0] << '\n';
  }

  const auto [images, labels] = draw_strokes(random, 1000);
  Tape tape;
  const Array correct = ow::equal(ow::argmax(network(tape, images)->value, {.axes = 1}), labels);
  const float accuracy = ow::mean(correct.astype(ow::DType::f32)).to_vector()[0];
  std::cout << "accuracy on new images: " << 100 * accuracy << "%\n";
  for (const auto& [name, count] : ow::stats().items())
    std::cout << "  " << name << ' ' << count << '\n';
  return accuracy > 0.95F ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
