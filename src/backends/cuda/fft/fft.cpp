// cuFFT transforms contiguous complex lines in the workspace, and our kernels fill and empty those.

#include <cufft.h>

#include "backends/common/fft/passes.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/items.hpp"

namespace opweave::cuda {
namespace {

using kernels::FftPass;

void check_cufft(cufftResult status, std::string_view doing) {
  if (status == CUFFT_SUCCESS) return;
  fail(status == CUFFT_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::internal,
       "cuFFT failed to ", doing, ", with the status ", static_cast<int>(status));
}

/// A plan of cuFFT holds a stream and a work area, so each context needs its own.
class LibraryPlan {
 public:
  explicit LibraryPlan(const FftPass& pass) : is_inverse_(pass.is_inverse) {
    check_cufft(cufftPlan1d(&handle_, static_cast<int>(pass.lines.length), CUFFT_C2C,
                            static_cast<int>(pass.line_count())),
                "plan");
  }
  LibraryPlan(const LibraryPlan&) = delete;
  LibraryPlan& operator=(const LibraryPlan&) = delete;
  ~LibraryPlan() { cufftDestroy(handle_); }

  void run(kernels::ComplexPair<float>* lines, cudaStream_t stream) const {
    auto* const data = reinterpret_cast<cufftComplex*>(lines);
    check_cufft(cufftSetStream(handle_, stream), "take a stream");
    check_cufft(cufftExecC2C(handle_, data, data, is_inverse_ ? CUFFT_INVERSE : CUFFT_FORWARD),
                "transform");
  }

 private:
  cufftHandle handle_ = 0;
  bool is_inverse_;
};

Plan plan_fft(const Problem& problem) {
  decline_f64(problem);
  Plan plan = row_major_plan_without_halves(problem);
  const FftPasses<float> passes(problem, plan);
  std::int64_t points = 0;
  for (const FftPass& pass : passes.all())
    points = std::max(points, pass.line_count() * pass.lines.length);
  if (points > std::numeric_limits<int>::max()) decline("it takes fewer than 2^31 points");
  const Buffer<kernels::ComplexPair<float>> lines(plan, points);
  plan.run = [=, items = Items(problem)](const Arguments& a) {
    using Plans = std::vector<std::shared_ptr<const LibraryPlan>>;
    if (!a.state.has_value()) {
      Plans made;
      for (const FftPass& pass : passes.all())
        made.push_back(pass.lines.length > 1 ? std::make_shared<LibraryPlan>(pass) : nullptr);
      a.state = std::move(made);
    }
    passes.run(a, [&](std::size_t i, const float* from, float* to) {
      const FftPass& pass = passes.all()[i];
      items.run(a, kernels::GatherFftLines{pass, from, lines.in(a)},
                pass.line_count() * pass.lines.length, 1);
      if (const auto& own = std::any_cast<Plans&>(a.state)[i]) own->run(lines.in(a), stream_for(a));
      items.run(a, kernels::ScatterFftLines{pass, lines.in(a), to},
                pass.line_count() * pass.written_length(), 1);
    });
  };
  return plan;
}

}  // namespace

void add_fft_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : kFourierNames) kernels.push_back(own_kernel(op, plan_fft));
}

}  // namespace opweave::cuda
