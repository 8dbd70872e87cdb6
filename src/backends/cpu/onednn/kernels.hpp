#pragma once

#include <vector>

#include "kernels/cpu/simd/isa.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::onednn {

void add_kernels(std::vector<Kernel>& kernels);
/// Limits oneDNN's instruction set. It has no effect once anything in the process has used oneDNN.
void cap_isa(kernels::IsaCap cap);
/// oneDNN's version, with the instruction set that it uses.
std::string version();

void add_conv_kernels(std::vector<Kernel>& kernels);
void add_gemm_kernels(std::vector<Kernel>& kernels);
void add_norm_kernels(std::vector<Kernel>& kernels);
void add_rnn_kernels(std::vector<Kernel>& kernels);
void add_reorder_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::onednn
