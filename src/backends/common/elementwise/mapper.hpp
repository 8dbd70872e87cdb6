#pragma once

#include <string_view>

#include "backends/common/elementwise/boxes.hpp"
#include "backends/common/layouts.hpp"

namespace opweave {

/// One elementwise pass. It runs on the output and then the inputs.
using MapPass = std::function<void(const kernels::Pointers&, const kernels::Scalars&, Queue*)>;

struct SumPass {
  /// In bytes, and a multiple of kStorageAlignment.
  std::int64_t workspace = 0;
  std::function<void(const void* from, void* to, void* workspace, Queue*)> run;
};

/// The two passes that a backend supplies. The unary and elementwise operators, their gradients,
/// copy, concat, split and epilogues are planned from them, in the same way for every device.
struct Mapper {
  /// Applies a functor of kernels/common/functor_table.inc, or copies and converts if it has no
  /// name. A chain such as "sub+relu+mul" starts from the first input, and each step with two
  /// operands takes the next. Only a copy takes misaligned memory. Declines if there is none for
  /// the dtypes.
  MapPass (*map)(const Problem&, std::string_view functor, const Shape& shape,
                 std::span<const MapOperand> operands);
  /// Sums floats over the axes along which `to` broadcasts to `from`.
  SumPass (*sum)(const Problem&, const Descriptor& from, const MapOperand& to);
};

/// The names in a chain, or the one name.
std::vector<std::string_view> steps_of(std::string_view chain);
/// The chain of the epilogue's steps from number `first` on, after `head` if that is not empty.
std::string chain_of(std::string_view head, const Problem& problem, std::size_t first = 0);

/// Each operator's name with its planning function.
using Planners = std::vector<std::pair<std::string, Planner>>;

Planners mapped_planners(Mapper mapper);

void add_broadcast_backward_planners(Planners& planners, Mapper mapper);
void add_elementwise_planners(Planners& planners, Mapper mapper);
void add_movement_planners(Planners& planners, Mapper mapper);
void add_quantization_planners(Planners& planners, Mapper mapper);
void add_unary_planners(Planners& planners, Mapper mapper);

}  // namespace opweave
