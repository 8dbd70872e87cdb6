// The few calls of cuFFT that the backend makes, as the sums that define a transform.

#include <cufft.h>

#include <complex>
#include <map>
#include <numbers>
#include <vector>

#include "machine.hpp"
#include "streams.hpp"

using namespace opweave::emulation;

namespace {

struct FftPlan {
  int device;
  int points;
  int lines;
  cudaStream_t stream = nullptr;
};

std::map<cufftHandle, FftPlan>& plans() {
  static auto* const all = new std::map<cufftHandle, FftPlan>;
  return *all;
}

void transform(const FftPlan& plan, const cufftComplex* from, cufftComplex* to, int direction) {
  const std::int64_t n = plan.points;
  std::vector<std::complex<double>> roots(n);
  for (std::int64_t k = 0; k < n; ++k)
    roots[k] =
        std::polar(1.0, 2 * std::numbers::pi * direction * static_cast<double>(k) / plan.points);
  for (std::int64_t first = 0; first < plan.lines * n; first += n) {
    const std::vector<cufftComplex> line(from + first, from + first + n);
    for (std::int64_t k = 0; k < n; ++k) {
      std::complex<double> sum;
      for (std::int64_t j = 0; j < n; ++j)
        sum += std::complex<double>(line[j].x, line[j].y) * roots[j * k % n];
      to[first + k] = {static_cast<float>(sum.real()), static_cast<float>(sum.imag())};
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

cufftResult cufftPlan1d(cufftHandle* plan, int nx, cufftType type, int batch) {
  const auto lock = enter_runtime();
  if (type != CUFFT_C2C || nx < 1 || batch < 1) return CUFFT_INVALID_VALUE;
  // The real one allocates its work area.
  if (check_beside_captures() != cudaSuccess) return CUFFT_INTERNAL_ERROR;
  static cufftHandle latest = 0;
  *plan = ++latest;
  plans()[*plan] = {current_device(), nx, batch};
  return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  const auto lock = enter_runtime();
  plans().at(plan).stream = stream;
  return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* idata, cufftComplex* odata,
                         int direction) {
  const auto lock = enter_runtime();
  const FftPlan known = plans().at(plan);
  if (known.device != current_device()) return CUFFT_INVALID_PLAN;
  const cudaError_t status = enqueue(known.stream, [=, dry = machine().dry.load()] {
    if (!dry) transform(known, idata, odata, direction);
  });
  return status == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
}

cufftResult cufftDestroy(cufftHandle plan) {
  const auto lock = enter_runtime();
  return plans().erase(plan) == 1 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

// NOLINTEND(readability-identifier-naming)
