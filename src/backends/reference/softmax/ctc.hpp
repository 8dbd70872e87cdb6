#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::reference {

void add_ctc_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::reference
