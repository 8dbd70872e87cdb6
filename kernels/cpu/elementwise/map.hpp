#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/elementwise/loop_nest.hpp"
#include "kernels/cpu/elementwise/row_functions.hpp"

namespace opweave::kernels {

/// An elementwise function over operands of any types and strides: the outputs, then the inputs.
/// An output may be exactly an input.
class Map {
 public:
  struct Operand {
    Element element = Element::f32;
    bool accumulate = false;
  };

  /// Without a function, the map copies its one input to its one output.
  Map(RowFunction function, Domain domain, std::span<const Operand> operands, int outputs,
      std::vector<LoopNest> nests, int threads);

  /// Applies another function to the one result before it is stored, with this operand as its
  /// second input, or -1 for none.
  void then(RowFunction function, int operand);

  void run(const Pointers& data, const Scalars& scalars = {}) const;

 private:
  struct Access {
    LoadRow load = nullptr;
    StoreRow store = nullptr;
    /// The stride at which the function can use the operand's own memory, or -1 if there is none.
    std::int64_t direct_stride = -1;
  };

  void run_row(const Pointers& row, const Steps& strides, std::int64_t count,
               const Scalars& scalars) const;

  RowFunction function_;
  std::vector<std::pair<RowFunction, int>> later_;
  std::array<Access, kMaxOperands> access_;
  int operands_;
  int outputs_;
  /// The element size if the map only moves bytes, otherwise 0.
  std::int64_t moved_size_ = 0;
  std::vector<LoopNest> nests_;
  int threads_;
};

}  // namespace opweave::kernels
