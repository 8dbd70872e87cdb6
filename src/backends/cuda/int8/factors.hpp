#pragma once

#include "backends/cuda/int8/epilogue.hpp"
#include "kernels/cuda/int8/gemm.hpp"

/// Describes the operands of quantized_conv and quantized_matmul as the factors of an int8 GEMM.
/// kernels/cuda/int8/gemm.hpp defines lines, terms and shifted values.
namespace opweave::cuda {

/// A factor's loops over matrices, lines and terms. Strides are indexed by `Factor::Slot`, and each
/// list has its outermost loop first.
struct FactorLoops {
  /// Adds a loop to one of the lists. It moves `count` positions along an axis of the array.
  void add(std::vector<kernels::Loop> FactorLoops::* list, std::int64_t size, int axis,
           std::int64_t count = 1);
  /// Marks an axis as padded, so that loops added later may go outside it. They start `before`
  /// positions ahead of its first element.
  void open(int axis, std::int64_t before);

  Descriptor array;
  std::vector<kernels::Loop> matrices = {};
  std::vector<kernels::Loop> lines = {};
  std::vector<kernels::Loop> terms = {};
  kernels::Steps origin = {};
  Dims open_axes = {};
};

/// One of a plan's inputs, seen as a factor through FactorLoops.
class FactorInput {
 public:
  FactorInput(Plan& plan, const QuantizedOperands::Part& part, FactorLoops loops);

  int input() const { return part_.values; }
  /// The loops, with each list merged by `joined`.
  const FactorLoops& loops() const { return loops_; }
  std::int64_t matrices() const { return matrices_; }
  std::int64_t lines_in_matrix() const { return factor_.lines_in_matrix.value(); }
  std::int64_t terms() const { return factor_.terms.count; }
  bool is_signed() const { return factor_.is_signed; }
  /// Whether its shifted zero point may be other than 0.
  bool is_off_center() const {
    return !is_signed() || part_.zero_point != QuantizedOperands::kAbsent;
  }
  /// Whether each four terms are an aligned word, provided that the array starts on one.
  bool has_words() const { return factor_.in_words; }

  kernels::cuda::Factor in(const Arguments& arguments) const;

 private:
  QuantizedOperands::Part part_;
  FactorLoops loops_;
  ListInput zero_points_;
  std::int64_t matrices_;
  kernels::cuda::Factor factor_;
};

/// Both factors. The constructor makes the plan take each in a layout that is contiguous along the
/// innermost loop of K.
class IntegerFactors {
 public:
  IntegerFactors(const Problem& problem, Plan& plan);

  kernels::cuda::Int8Gemm in(const Arguments& arguments) const;

  /// x, then the weights.
  const FactorInput& operator[](int side) const { return factors_[side]; }

 private:
  bool grouped_;
  std::array<FactorInput, 2> factors_;
};

}  // namespace opweave::cuda
