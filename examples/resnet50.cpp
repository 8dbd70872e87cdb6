// Runs ResNet-50 operator by operator, times it and checks it against the reference backend.

#include "resnet50.hpp"

#include <chrono>
#include <iomanip>
#include <iostream>

namespace ow = opweave;

int main() try {
  std::mt19937 random(0);
  const example::ResNet50 network(random);
  const ow::Array image = example::random_array(random, {1, 3, 224, 224});

  // The first run builds the plans and packs the weights.
  double flops = 0;
  ow::Array logits = network(image, flops);

  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int run = 0; run < 20; ++run) {
    ow::Context::current().reset_stats();
    const auto start = std::chrono::steady_clock::now();
    logits = network(image, flops = 0);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::cout << "ResNet-50, batch 1, " << ow::Context::current().policy().threads
            << " threads: " << std::setprecision(3) << 1e3 * best.count() << " ms, "
            << 1e-9 * flops / best.count() << " GFLOP/s\n\nCounters of one warm run:\n";
  for (const auto& [name, count] : ow::stats().items()) {
    std::cout << "  " << std::left << std::setw(21) << name << count << '\n';
  }

  ow::Context oracle({.only = {"reference"}});
  const ow::Context::Scope scope(oracle);
  const double error = example::relative_error(logits, network(image, flops));
  std::cout << "\nRelative L2 error against the float64 reference: " << error << '\n';
  return error < 1e-5 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
