#include "backends/cpu/onednn/kernels.hpp"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "core/system/environment.hpp"

namespace opweave::onednn {

void cap_isa(kernels::IsaCap cap) {
  // A cap that the host application gave oneDNN stands. oneDNN obeys only the first call, so an
  // earlier call by the host wins anyway, but our call would override the environment variables.
  if (cap == kernels::IsaCap::none || environment("ONEDNN_MAX_CPU_ISA") ||
      environment("DNNL_MAX_CPU_ISA")) {
    return;
  }
  dnnl_set_max_cpu_isa(cap == kernels::IsaCap::avx2       ? dnnl_cpu_isa_avx2
                       : cap == kernels::IsaCap::avx_vnni ? dnnl_cpu_isa_avx2_vnni
                                                          : dnnl_cpu_isa_sse41);
}

std::string version() {
  const dnnl_version_t& v = *dnnl_version();
  return text(v.major, ".", v.minor, ".", v.patch, " (",
              dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()), ")");
}

void add_kernels(std::vector<Kernel>& kernels) {
  add_conv_kernels(kernels);
  add_gemm_kernels(kernels);
  add_norm_kernels(kernels);
  add_rnn_kernels(kernels);
  add_reorder_kernels(kernels);
}

}  // namespace opweave::onednn
