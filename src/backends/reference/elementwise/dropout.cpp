#include "backends/reference/elementwise/dropout.hpp"

#include <array>
#include <cmath>

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

constexpr std::uint64_t kWord = std::uint64_t{1} << 32;

std::array<std::uint64_t, 4> philox(std::uint64_t key, std::uint64_t counter) {
  std::array<std::uint64_t, 4> x = {counter % kWord, counter / kWord, 0, 0};
  for (std::uint64_t round = 0; round < 10; ++round) {
    const std::uint64_t first = x[0] * 0xD2511F53;
    const std::uint64_t second = x[2] * 0xCD9E8D57;
    x = {(second / kWord) ^ x[1] ^ ((key % kWord) + (round * 0x9E3779B9)), second,
         (first / kWord) ^ x[3] ^ ((key / kWord) + (round * 0xBB67AE85)), first};
    for (std::uint64_t& word : x) word %= kWord;
  }
  return x;
}

void drop(Real& call) {
  const auto& options = call.options.as<DropoutOptions>();
  for (std::int64_t i = 0; i < call.in[0].values.size(); ++i) {
    call.out[0].values(i) = call.in[0].values(i) * dropout_factor(options, i);
  }
}

}  // namespace

double dropout_factor(const DropoutOptions& options, std::int64_t position) {
  if (options.probability == 0) return 1;
  const std::uint64_t counter = static_cast<std::uint64_t>(options.offset) + (position / 4);
  const auto word = static_cast<double>(philox(options.seed, counter)[position % 4]);
  return word < std::floor(options.probability * kWord) ? 0 : 1 / (1 - options.probability);
}

void add_dropout_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"dropout", "dropout_backward"}) kernels.push_back(kernel(op, drop));
}

}  // namespace opweave::reference
