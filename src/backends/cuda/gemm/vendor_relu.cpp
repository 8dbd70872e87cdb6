#include "backends/cuda/gemm/vendor_relu.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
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

/// Whether each variant that was tried kept NaN, by its device, dtype and name.
struct Findings {
  using Trial = std::tuple<int, DType, std::string>;

  static Trial trial_of(const Problem& problem, const std::string& variant) {
    return {problem.device.index, problem.result().dtype, variant};
  }

  std::optional<bool> find(const Trial& trial) {
    const std::scoped_lock lock(mutex);
    const auto found = kept.find(trial);
    return found == kept.end() ? std::nullopt : std::optional(found->second);
  }

  ForkSafeMutex mutex;
  std::map<Trial, bool> kept;
};

/// They are never destroyed, so that planning works in static destructors.
Findings& findings() {
  static auto* const all = new Findings;
  return *all;
}

}  // namespace

bool VendorRelu::is_offered(const Problem& problem, std::size_t step) {
  const std::vector<ChainLink> links = leading_links(problem);
  // What is offered depends on what was planned earlier, and a deterministic choice must not.
  return step < links.size() && links[step].is("relu") && is_finished_after(problem, step + 1) &&
         !problem.policy().deterministic;
}

bool VendorRelu::has_lost_nan(const Problem& problem, const std::string& variant) {
  return findings().find(Findings::trial_of(problem, variant)) == false;
}

void VendorRelu::require_nan(const Problem& problem, const Plan& plan, const std::string& variant) {
  const Findings::Trial trial = Findings::trial_of(problem, variant);
  std::optional<bool> passes = findings().find(trial);
  if (!passes) {
    passes = keeps_nan(problem, plan);
    const std::scoped_lock lock(findings().mutex);
    findings().kept[trial] = *passes;
  }
  if (!*passes) decline("its ReLU turns NaN into 0");
}

}  // namespace opweave::cuda
