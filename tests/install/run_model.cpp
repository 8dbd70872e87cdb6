// Runs an ONNX model of one input and one output, and fails unless it gives the expected values
// without a reference kernel. write_model.py makes the files.
// usage: run_model MODEL INPUT EXPECTED

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <opweave/onnx.hpp>
#include <opweave/opweave.hpp>

namespace ow = opweave;

namespace {

std::vector<float> floats_in(const std::filesystem::path& file) {
  std::vector<float> values(std::filesystem::file_size(file) / sizeof(float));
  std::ifstream(file, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()),
            std::ssize(values) * std::streamsize{sizeof(float)});
  return values;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: run_model MODEL INPUT EXPECTED");
  ow::Engine engine(ow::onnx::load(argv[1]));
  const ow::Graph::Input& input = engine.inputs().at(0);
  ow::Shape shape;
  for (const ow::Dimension& axis : input.shape.value()) shape.push_back(axis.size);
  const ow::NamedArrays inputs = {{input.name, ow::Array::from_values(shape, floats_in(argv[2]))}};
  const std::vector<float> got = engine.run(inputs).at(0).to_vector();
  std::cout << to_string(engine.explain(inputs)) << '\n';
  const bool is_right = std::ranges::equal(
      got, floats_in(argv[3]), [](float a, float b) { return std::abs(a - b) <= 1e-4F; });
  return is_right && ow::stats().reference_fallbacks == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
