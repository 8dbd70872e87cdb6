#pragma once

#include <vector>

#include "opweave/extend/kernel.hpp"

/// The CPU backend: oneDNN's primitives ("onednn.*") and our own kernels ("highway.*").
namespace opweave::cpu {

void add_kernels(std::vector<Kernel>& kernels);
int default_thread_count();

void add_elementwise_kernels(std::vector<Kernel>& kernels);
void add_movement_kernels(std::vector<Kernel>& kernels);
void add_pool_kernels(std::vector<Kernel>& kernels);
void add_softmax_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cpu
