#include "backends/cuda/sum_to_shape.hpp"

namespace opweave::cuda {

SumPass sum_to_shape(const Problem& /*problem*/, const Descriptor& from, const MapOperand& /*to*/) {
  decline("it cannot sum ", from);
}

}  // namespace opweave::cuda
