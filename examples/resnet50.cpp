// Compiles ResNet-50 into an engine, shows its steps, and checks it against the reference backend.

#include "resnet50.hpp"

#include <iostream>

namespace ow = opweave;

int main() try {
  std::mt19937 random(0);
  const example::ResNet50 network(random);
  const ow::Array image = example::random_array(random, {1, 3, 224, 224});

  // The body is the network's eager code. The engine calls it once, on symbolic arrays.
  ow::Engine engine({.inputs = {{"images", ow::DType::f32, {{"batch", 3, 224, 224}}}},
                     .body = [&](const ow::NamedArrays& arrays) {
                       return std::vector{network(arrays.at("images"))};
                     }});
  std::cout << "ResNet-50, batch 1, " << engine.policy().threads << " threads:\n\n"
            << to_string(engine.explain({{"images", image}}, 20));
  const ow::Array logits = engine.run({{"images", image}})[0];

  ow::Context oracle({.only = {"reference"}});
  const ow::Context::Scope scope(oracle);
  const double error = example::relative_error(logits, network(image));
  std::cout << "\nRelative L2 error against the float64 reference: " << error << '\n';
  return error < 1e-5 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
