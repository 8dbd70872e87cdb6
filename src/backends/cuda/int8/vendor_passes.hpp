#pragma once

#include "backends/cuda/int8/factors.hpp"

/// The vendors multiply s8 by s8 and know no zero points, so passes of ours go before and after.
namespace opweave::cuda {

/// The shape of a factor's moved values in the workspace, as [matrices][lines][leading].
struct MovedLayout {
  std::int64_t lines;
  std::int64_t leading;
};

/// One pass over a factor, or none if it has nothing to do.
class LinesPass {
 public:
  LinesPass(Plan& plan, FactorInput factor, std::optional<MovedLayout> copy, bool sums);

  void run(const Arguments& arguments) const;

  /// The copy, or else the input itself.
  const void* values(const Arguments& arguments) const;
  /// Null if they were not asked for.
  const std::int32_t* sums(const Arguments& arguments) const {
    return sums_.in<std::int32_t>(arguments);
  }

 private:
  FactorInput factor_;
  MovedLayout layout_;
  WorkspacePart copy_;
  WorkspacePart sums_;
};

/// All of a quantized product but the multiplication of moved values.
class IntegerPasses {
 public:
  /// By side, for those factors that the vendor cannot read where they lie.
  using Copies = std::array<std::optional<MovedLayout>, 2>;

  /// The vendor is to write [matrices][rows][leading] sums. Declines a product whose sums are
  /// empty, too thin for tensor cores or might overflow.
  IntegerPasses(const Problem& problem, Plan& plan, const IntegerFactors& factors,
                const Copies& copies, std::int64_t leading);

  void prepare(const Arguments& arguments) const;
  const void* values(int side, const Arguments& arguments) const {
    return passes_[side].values(arguments);
  }
  const WorkspacePart& sums() const { return sums_; }
  void finish(const Arguments& arguments) const;

 private:
  IntegerFactors factors_;
  Int8Epilogue result_;
  std::array<LinesPass, 2> passes_;
  std::int64_t leading_;
  WorkspacePart sums_;
};

}  // namespace opweave::cuda
