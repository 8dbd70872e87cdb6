#include "backends/reference/elementwise/dropout.hpp"

#include <cmath>

#include "backends/reference/random/words.hpp"
#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

void drop(Real& call) {
  const auto& options = call.options.as<DropoutOptions>();
  for (std::int64_t i = 0; i < call.in[0].values.size(); ++i) {
    call.out[0].values(i) = call.in[0].values(i) * dropout_factor(options, i);
  }
}

}  // namespace

double dropout_factor(const DropoutOptions& options, std::int64_t position) {
  if (options.probability == 0) return 1;
  const auto word = static_cast<double>(random_word(options.seed, options.offset, position));
  return word < std::floor(options.probability * 0x1p32) ? 0 : 1 / (1 - options.probability);
}

void add_dropout_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"dropout", "dropout_backward"}) kernels.push_back(kernel(op, drop));
}

}  // namespace opweave::reference
