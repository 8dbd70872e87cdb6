#include "backends/common/mapper.hpp"

namespace opweave {

Planners mapped_planners(Mapper mapper) {
  Planners planners;
  add_broadcast_backward_planners(planners, mapper);
  add_elementwise_planners(planners, mapper);
  add_movement_planners(planners, mapper);
  add_unary_planners(planners, mapper);
  return planners;
}

}  // namespace opweave
