#pragma once

#include "backends/cuda/int8/factors.hpp"

/// The vendors multiply s8 by s8 and know no zero points, so passes of ours go before and after.
namespace opweave::cuda {

/// The shape of a factor's shifted values (see kernels/cuda/int8/gemm.hpp) in the workspace, as
/// [matrices][lines][leading].
struct ShiftedLayout {
  std::int64_t lines;
  std::int64_t leading;
};

/// The pass before the GEMM for one factor: it copies the shifted values, sums each line, or both.
/// It launches nothing if neither is needed.
class LinesPass {
 public:
  LinesPass(Plan& plan, FactorInput factor, std::optional<ShiftedLayout> copy, bool sums);

  void run(const Arguments& arguments) const;

  /// The copy, or else the input itself.
  const void* values(const Arguments& arguments) const;
  /// The sum of each line, or null if the sums were not asked for.
  const std::int32_t* sums(const Arguments& arguments) const {
    return sums_.in<std::int32_t>(arguments);
  }

 private:
  FactorInput factor_;
  ShiftedLayout layout_;
  WorkspacePart copy_;
  WorkspacePart sums_;
};

/// Everything in a quantized matmul or convolution except the vendor's s8 GEMM itself.
class IntegerPasses {
 public:
  /// The layout of the copy of each factor, indexed by side. It is empty for a factor that the
  /// vendor can read in place.
  using Copies = std::array<std::optional<ShiftedLayout>, 2>;

  /// The vendor is to write [matrices][rows][leading] sums. Declines a GEMM whose sums are empty or
  /// might overflow, or that is too thin for tensor cores.
  IntegerPasses(const Problem& problem, Plan& plan, const IntegerFactors& factors,
                const Copies& copies, std::int64_t leading);

  void prepare(const Arguments& arguments) const;
  const void* values(int side, const Arguments& arguments) const {
    return passes_[side].values(arguments);
  }
  const WorkspacePart& sums() const { return sums_; }
  void run_epilogue(const Arguments& arguments) const;

 private:
  IntegerFactors factors_;
  Int8Epilogue result_;
  std::array<LinesPass, 2> passes_;
  std::int64_t leading_;
  WorkspacePart sums_;
};

}  // namespace opweave::cuda
