#include "backends/cpu/onednn/kernels.hpp"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "core/environment.hpp"

namespace opweave::onednn {

void cap_isa(kernels::IsaCap cap) {
  if (cap == kernels::IsaCap::none) return;
  dnnl_set_max_cpu_isa(cap == kernels::IsaCap::avx2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
}

std::string version() {
  const dnnl_version_t& v = *dnnl_version();
  return text(v.major, ".", v.minor, ".", v.patch, " (",
              dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()), ")");
}

void add_kernels(std::vector<Kernel>& kernels) {
  // Its own cache would keep alive the primitives that ours has dropped: 640 MiB at its default
  // size.
  constexpr int kDefaultCapacity = 1024;
  constexpr int kCapacity = 64;
  int capacity = 0;
  dnnl_get_primitive_cache_capacity(&capacity);
  if (capacity == kDefaultCapacity && !environment("ONEDNN_PRIMITIVE_CACHE_CAPACITY")) {
    dnnl_set_primitive_cache_capacity(kCapacity);
  }
  add_conv_kernels(kernels);
  add_matmul_kernels(kernels);
  add_norm_kernels(kernels);
  add_recurrent_kernels(kernels);
  add_reorder_kernels(kernels);
}

}  // namespace opweave::onednn
