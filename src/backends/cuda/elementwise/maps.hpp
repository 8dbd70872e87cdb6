#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/elementwise/map.hpp"

/// From descriptors to the elementwise passes of kernels/cuda.
namespace opweave::cuda {

/// As `make_boxes`, each simplified.
std::vector<kernels::Box> simple_boxes(const Shape& shape, std::span<const MapOperand> operands);

Mapper mapper();

/// The epilogue of a kernel that cannot do it itself. The kernel writes to the workspace, in
/// the result's type if that is a half type and otherwise in f32. A pass takes that to the plan's
/// first output.
class WorkspaceEpilogue {
 public:
  /// Adds steps of its own after the epilogue's.
  using Finish = std::function<TapeBuilder::Value(TapeBuilder&, TapeBuilder::Value)>;

  /// The steps from number `first` on.
  WorkspaceEpilogue(const Problem& problem, Plan& plan, std::size_t first = 0,
                    const Finish& finish = {});

  /// What the kernel writes. It has the axis order of the plan's first output.
  const Descriptor& head_descriptor() const { return descriptor_; }
  void* head(const Arguments& arguments) const { return head_.in(arguments); }
  void run(const Arguments& arguments) const;

 private:
  Descriptor descriptor_;
  WorkspacePart head_;
  std::optional<TapePass> pass_;
};

}  // namespace opweave::cuda
