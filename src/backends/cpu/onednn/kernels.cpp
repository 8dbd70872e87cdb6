#include "backends/cpu/onednn/kernels.hpp"

#include <oneapi/dnnl/dnnl.h>

namespace opweave::onednn {

void add_kernels(std::vector<Kernel>& kernels, kernels::IsaCap cap) {
  // oneDNN ignores a cap once anything in the process has used it.
  if (cap != kernels::IsaCap::none) {
    dnnl_set_max_cpu_isa(cap == kernels::IsaCap::avx2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
  }
  add_conv_kernels(kernels);
  add_matmul_kernels(kernels);
  add_norm_kernels(kernels);
  add_reorder_kernels(kernels);
}

}  // namespace opweave::onednn
