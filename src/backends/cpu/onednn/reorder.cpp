// Copies to and from opaque layouts, which only oneDNN's reorder can address. It works between an
// opaque layout and a dense one of the same dtype. Every other case passes through row-major copies
// in the workspace, so that rounding, strides and accumulation are those of our own copy.

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/onednn/primitive.hpp"
#include "core/checked.hpp"
#include "core/layout/views.hpp"

namespace opweave::onednn {
namespace {

/// `dense` reshaped to the axes that oneDNN has for `opaque`, which may have one more for groups.
/// Empty if a reorder cannot use `dense` directly.
std::optional<Desc> with_axes_of(const Descriptor& dense, const Descriptor& opaque, int alignment) {
  if (!dense.is_strided() || !dense.is_dense() || dense.dtype() != opaque.dtype() ||
      alignment < size_of(dense.dtype())) {
    return std::nullopt;
  }
  const auto view = views::reshape(dense, Shape(to_desc(opaque).get_dims()));
  return view ? std::optional(to_desc(view->descriptor)) : std::nullopt;
}

/// An opaque side of a copy and its row-major stand-in in the workspace.
struct StandIn {
  StandIn(const Problem& problem, const Descriptor& opaque, std::int64_t& workspace)
      : plain(opaque.dtype(), opaque.shape()),
        desc(to_desc({opaque.dtype(), Shape(to_desc(opaque).get_dims())})),
        unpack(reorder(to_desc(opaque), desc, problem.threads())),
        offset(std::exchange(workspace,
                             workspace + round_up(plain.extent().size(), kStorageAlignment))) {}

  void* in(void* workspace) const { return static_cast<std::byte*>(workspace) + offset; }

  Descriptor plain;
  Desc desc;
  Primitive unpack;
  std::int64_t offset;
};

void plan_through_workspace(const Problem& problem, Plan& plan) {
  const Descriptor& from = plan.inputs[0];
  const Descriptor& to = plan.outputs[0].descriptor;
  const bool accumulate = plan.outputs[0].accumulates = problem.accumulates(0);
  std::optional<StandIn> source;
  std::optional<StandIn> target;
  std::optional<Primitive> pack;
  if (from.is_opaque()) source.emplace(problem, from, plan.workspace);
  if (to.is_opaque())
    pack =
        reorder(target.emplace(problem, to, plan.workspace).desc, to_desc(to), problem.threads());
  const kernels::Map copy = cpu::make_copy(
      source ? source->plain : from, {target ? target->plain : to, accumulate}, problem.threads());
  const std::int64_t scratchpad_offset = plan.workspace;
  plan.workspace +=
      std::max({source ? source->unpack.workspace() : 0, target ? target->unpack.workspace() : 0,
                pack ? pack->workspace() : 0});
  plan.run = [=](const Arguments& a) {
    void* const scratchpad = static_cast<std::byte*>(a.workspace) + scratchpad_offset;
    const void* const read = source ? source->in(a.workspace) : a.inputs[0];
    void* const written = target ? target->in(a.workspace) : a.outputs[0];
    if (source) source->unpack.run({a.inputs[0], read}, scratchpad, a.state);
    if (target && accumulate) target->unpack.run({a.outputs[0], written}, scratchpad, a.state);
    copy.run(pointers(written, read));
    if (pack) pack->run({written, a.outputs[0]}, scratchpad, a.state);
  };
}

Plan plan_copy(const Problem& problem, const std::string& /*variant*/) {
  Plan plan(problem);
  const Descriptor& from = plan.inputs[0];
  const Descriptor& to = plan.outputs[0].descriptor;
  if (!from.is_opaque() && !to.is_opaque()) decline("neither layout is opaque");
  if (cpu::weights_form_of(from) != nullptr || cpu::weights_form_of(to) != nullptr)
    decline("the layout is not oneDNN's");
  plan.takes_misaligned = true;

  const auto from_desc =
      from.is_opaque() ? to_desc(from) : with_axes_of(from, to, problem.inputs[0].alignment);
  const auto into_desc =
      to.is_opaque() ? to_desc(to) : with_axes_of(to, from, problem.outputs[0].alignment);
  if (!from_desc || !into_desc || problem.accumulates(0) || (from.is_opaque() && to.is_opaque())) {
    plan_through_workspace(problem, plan);
    return plan;
  }
  const Primitive primitive = reorder(*from_desc, *into_desc, problem.threads());
  plan.workspace = primitive.workspace();
  plan.detail = primitive.name();
  plan.run = [primitive](const Arguments& a) {
    primitive.run({a.inputs[0], a.outputs[0]}, a.workspace, a.state);
  };
  return plan;
}

}  // namespace

void add_reorder_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("copy", plan_copy));
}

}  // namespace opweave::onednn
