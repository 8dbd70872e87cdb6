#include "backends/cuda/gemm/vendor_relu.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>
#include <tuple>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/errors.hpp"
#include "backends/cuda/planning.hpp"
#include "core/checked.hpp"
#include "core/system/fork_safety.hpp"
#include "ops/elementwise/program_analysis.hpp"

namespace opweave::cuda {
namespace {

/// A byte that makes a NaN of every floating dtype.
constexpr int kNanByte = 0xFF;

/// Where an operand's data handle lies in a buffer, so that it is fully aligned and any negative
/// strides stay inside.
std::int64_t start_of(const Descriptor& operand) {
  return round_up(-operand.extent().begin, kMaxAlignment);
}

std::int64_t bytes_for(const Descriptor& operand) {
  return start_of(operand) + operand.extent().end;
}

bool is_nan(DType dtype, std::uint32_t bits) {
  if (dtype == DType::f32) return (bits & 0x7FFF'FFFF) > 0x7F80'0000;
  return (bits & 0x7FFF) > (dtype == DType::f16 ? 0x7C00U : 0x7F80U);
}

/// Runs a plan on inputs that are all NaN, and gives whether its first result is NaN too.
bool keeps_nan(const Problem& problem, const Plan& plan) {
  const OnDevice current(problem.device.index);
  const BesideCaptures beside;
  const Stream stream = Stream::create(problem.device);
  DriverStream& driver = *driver_of(stream);
  const std::shared_ptr<Queue> queue = backend().make_queue(stream);

  std::int64_t input_bytes = 0;
  for (const Descriptor& input : plan.inputs)
    input_bytes = std::max(input_bytes, input ? bytes_for(input) : 0);
  const Descriptor& result = plan.outputs[0].descriptor;
  const auto nans = backend().allocate(input_bytes, driver);
  const auto output = backend().allocate(bytes_for(result), driver);
  const auto workspace = backend().allocate(std::max<std::int64_t>(plan.workspace, 1), driver);
  check(cudaMemsetAsync(nans->data(), kNanByte, input_bytes, handle_of(queue.get())),
        "fill memory");
  std::byte* const first = output->data() + start_of(result);
  driver.zero(first, size_of(result.dtype()));

  std::vector<const void*> inputs;
  inputs.reserve(plan.inputs.size());
  for (const Descriptor& input : plan.inputs)
    inputs.push_back(input ? nans->data() + start_of(input) : nullptr);
  void* const outputs[] = {first};
  std::any state;
  plan.run({inputs, outputs, workspace->data(), problem.settings, state, queue.get()});

  std::uint32_t bits = 0;
  driver.copy(&bits, Device{}, first, problem.device, size_of(result.dtype()));
  // Stream::synchronize would also report the bad data of unrelated calls.
  check(cudaStreamSynchronize(handle_of(queue.get())), "try a vendor's ReLU");
  return is_nan(result.dtype(), bits);
}

}  // namespace

struct VendorRelu::Findings {
  ForkSafeMutex mutex;
  /// The devices on which a variant lost a NaN.
  std::set<int> failed;
  /// The device, dtype and name of each variant that kept it.
  std::set<std::tuple<int, DType, std::string>> passed;
};

// The findings are never destroyed, so that planning works in static destructors.
VendorRelu::VendorRelu() : findings_(new Findings) {}

VendorRelu& VendorRelu::of_cudnn() {
  static VendorRelu relu;
  return relu;
}

VendorRelu& VendorRelu::of_cublaslt() {
  static VendorRelu relu;
  return relu;
}

bool VendorRelu::is_offered(const Problem& problem, std::size_t step) {
  const std::vector<ChainLink> links = leading_links(problem);
  if (step >= links.size() || !links[step].is("relu") || !is_finished_after(problem, step + 1))
    return false;
  // What is offered depends on what was planned earlier, and a deterministic choice must not.
  if (problem.policy().deterministic) return false;
  const std::scoped_lock lock(findings_->mutex);
  return !findings_->failed.contains(problem.device.index);
}

void VendorRelu::require_nan(const Problem& problem, const Plan& plan, const std::string& variant) {
  const std::tuple tried{problem.device.index, problem.result().dtype, variant};
  std::unique_lock lock(findings_->mutex);
  if (findings_->passed.contains(tried)) return;
  lock.unlock();
  const bool passes = keeps_nan(problem, plan);
  lock.lock();
  if (!passes) {
    findings_->failed.insert(problem.device.index);
    decline("its ReLU turns NaN into 0");
  }
  findings_->passed.insert(tried);
}

}  // namespace opweave::cuda
