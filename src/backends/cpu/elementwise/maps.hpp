#pragma once

#include <span>
#include <vector>

#include "backends/common/elementwise/mapper.hpp"
#include "kernels/cpu/elementwise/map.hpp"
#include "kernels/cpu/elementwise/tile_program.hpp"

/// From descriptors to the loops of kernels/cpu.
namespace opweave::cpu {

/// Nests that together visit each index of `shape` once. Blocked layouts need more than one.
std::vector<kernels::LoopNest> make_nests(const Shape& shape, std::span<const MapOperand> operands);

/// `operands` has the outputs, then the inputs. Without a function it copies.
kernels::Map make_map(kernels::RowFunction function, const Shape& shape,
                      std::span<const MapOperand> operands, int outputs, int threads);

/// Applies the functor of this name to the inputs that follow the output in `operands`.
/// Declines if there is none for their dtypes.
kernels::Map make_map(std::string_view functor, std::span<const MapOperand> operands, int threads);

/// Copies all of `from`, converting its dtype. It runs on {to, from}.
kernels::Map make_copy(const Descriptor& from, const MapOperand& to, int threads);

Mapper mapper();

/// The steps of an epilogue that one of our kernels applies to each tile of its f32 results.
class TileSteps {
 public:
  TileSteps() = default;
  /// The steps [first, last), or all from `first` on. The kernel sees the result as a matrix, whose
  /// rows are its axes in this order but for the last, which gives the columns. The operands'
  /// layouts in the plan are made strided.
  TileSteps(const Problem& problem, Plan& plan, const Dims& order, std::size_t first = 0,
            std::optional<std::size_t> last = {});

  kernels::BoundTileProgram bind(const Arguments& arguments) const;

 private:
  /// Empty if there are no steps.
  std::optional<kernels::TileProgram> program_;
  std::vector<int> sources_;
};

}  // namespace opweave::cpu
