#include "backends/cpu/lowbit/weights.hpp"

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/lowbit/microkernel.hpp"

namespace opweave::cpu {
namespace {

constexpr int kScales = 2;
constexpr int kZeroPoints = 3;

/// Codes in panels. Any other layout than row-major passes through the workspace.
class PackedCodes final : public WeightsForm {
 public:
  PackedCodes(const Spec& codes, const kernels::PanelLayout& layout)
      : plain_(codes.dtype, codes.shape), layout_(layout) {}

  void plan_packing(const Problem& problem, Plan& plan) const override {
    const auto copy = through_workspace(problem, plan, problem.input(0), plain_);
    plan.run = [copy, layout = layout_, threads = problem.threads()](const Arguments& a) {
      if (copy) copy->run(pointers(a.workspace, a.inputs[0]));
      pack_panels(layout, static_cast<const std::byte*>(copy ? a.workspace : a.inputs[0]),
                  a.output<std::byte>(), threads);
    };
  }

  void plan_unpacking(const Problem& problem, Plan& plan) const override {
    const auto copy = through_workspace(problem, plan, plain_, plan.outputs[0].descriptor);
    plan.run = [copy, layout = layout_, threads = problem.threads()](const Arguments& a) {
      unpack_panels(layout, a.input<std::byte>(0),
                    static_cast<std::byte*>(copy ? a.workspace : a.outputs[0]), threads);
      if (copy) copy->run(pointers(a.outputs[0], a.workspace));
    };
  }

 private:
  std::optional<kernels::Map> through_workspace(const Problem& problem, Plan& plan,
                                                const Descriptor& from,
                                                const Descriptor& to) const {
    if (from.matches(to)) return std::nullopt;
    plan.workspace = plain_.extent().size();
    return make_copy(from, {to}, problem.threads());
  }

  Descriptor plain_;
  kernels::PanelLayout layout_;
};

}  // namespace

LowBitOperands::LowBitOperands(const Problem& problem, Plan& plan, int codes, bool packed)
    : codes_(codes) {
  const Spec spec{problem.input(codes).dtype(), problem.input(codes).shape()};
  const std::int64_t rows = spec.shape[0];
  layout_ = packed
                ? kernels::PanelLayout::packed(rows, spec.shape[1], kernels::lowbit_panel_width())
                : kernels::PanelLayout::row_major(rows, spec.shape[1]);
  plan.inputs[codes] =
      packed ? describe_form(spec, "lowbit", checked_mul(layout_.panels(), layout_.panel_bytes),
                             std::make_unique<PackedCodes>(spec, layout_), Packing::reversible)
             : Descriptor(spec.dtype, spec.shape);
  for (const int input : {kScales, kZeroPoints}) {
    Descriptor& d = plan.inputs[input];
    if (!d) continue;
    const DType dtype = d.dtype() == DType::f64 ? DType::f32 : d.dtype();
    d = Descriptor::dense(dtype, d.shape(), {0, 1}, {0, layout_.width});
  }
  scale_element_ = element_of(plan.inputs[kScales].dtype());
  zero_point_element_ =
      problem.has(kZeroPoints) ? element_of(plan.inputs[kZeroPoints].dtype()) : scale_element_;
}

kernels::LowBitPanels LowBitOperands::bind(const Arguments& a) const {
  return {a.input<std::byte>(codes_),
          {a.input<std::byte>(kScales), scale_element_},
          {a.input<std::byte>(kZeroPoints), zero_point_element_}};
}

}  // namespace opweave::cpu
