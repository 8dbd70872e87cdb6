#include "backends/cpu/backend.hpp"

#include <cstdlib>

#include "backends/cpu/onednn/kernels.hpp"
#include "core/names.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"

namespace opweave::cpu {
namespace {

kernels::IsaCap isa_cap_from_environment() {
  static constexpr std::string_view kNames[] = {"baseline", "avx2", "none"};
  const char* value = std::getenv("OPWEAVE_MAX_ISA");
  if (value == nullptr || *value == '\0') return kernels::IsaCap::none;
  const auto index = find_name(kNames, value);
  if (!index) {
    fail(ErrorCode::invalid_argument, "OPWEAVE_MAX_ISA is '", value, "', expected one of ",
         join(kNames));
  }
  return static_cast<kernels::IsaCap>(*index);
}

}  // namespace

void add_kernels(std::vector<Kernel>& kernels) {
  const kernels::IsaCap cap = isa_cap_from_environment();
  kernels::cap_isa(cap);
  add_attention_kernels(kernels);
  add_conv_kernels(kernels);
  add_dropout_kernels(kernels);
  add_elementwise_kernels(kernels);
  add_indexing_kernels(kernels);
  add_loss_kernels(kernels);
  add_matmul_kernels(kernels);
  add_movement_kernels(kernels);
  add_norm_kernels(kernels);
  add_optimizer_kernels(kernels);
  add_pool_kernels(kernels);
  add_reduce_kernels(kernels);
  add_resize_kernels(kernels);
  add_softmax_kernels(kernels);
  add_unary_kernels(kernels);
  onednn::add_kernels(kernels, cap);
}

int default_thread_count() { return kernels::available_threads(); }

}  // namespace opweave::cpu
