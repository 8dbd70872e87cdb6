#pragma once

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/reduce/totals.hpp"
#include "opweave/extend/kernel.hpp"

/// Planning helpers shared by the CPU's convolutions and matmuls.
namespace opweave::cpu {

/// The plan to start from. A half result that is to be accumulated is written in f32 and added by
/// the dispatcher: if its destination overlapped an input, a half temporary would round it twice.
Plan gemm_layouts(const Problem& problem);

/// The bias's gradient: sums the plan's first input into its third output, and makes the plan's
/// workspace large enough. The first input has `trailing` axes after its channels.
SumToShape bias_gradient(const Problem& problem, Plan& plan, int trailing);

/// A packed form of weights that no strided or blocked layout can describe, such as Winograd's
/// transformed weights. It is held by an opaque descriptor, and a `copy` to that does the packing.
struct WeightsForm : NativeDescriptor {
  /// Sets the workspace and `run` of a plan of `copy` that packs weights into this form. The
  /// weights are strided or blocked.
  virtual void plan_packing(const Problem& problem, Plan& plan) const = 0;
  /// The same for the way back, which only a reversible form has.
  virtual void plan_unpacking(const Problem& problem, Plan& plan) const;
};

/// Whether the weights can be recovered from a form, so that an engine needs to keep nothing else.
enum class Packing : std::uint8_t { one_way, reversible };

/// The form that an opaque descriptor holds, or null for any other descriptor.
const WeightsForm* weights_form_of(const Descriptor& d);

/// The opaque descriptor of `weights` in this form, which takes `bytes` bytes.
Descriptor describe_form(const Spec& weights, const std::string& name, std::int64_t bytes,
                         std::unique_ptr<WeightsForm> form, Packing packing = Packing::one_way);

/// The kernel of `copy` to and from any WeightsForm.
Kernel weights_form_kernel();

}  // namespace opweave::cpu
