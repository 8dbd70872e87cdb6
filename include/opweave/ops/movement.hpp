#pragma once

#include <optional>
#include <span>
#include <vector>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

struct CopyOptions {
  /// The result's dtype, if it is not that of `x`.
  std::optional<DType> dtype = {};
};

/// The elements of `x`, between any two layouts and dtypes. Floats round to the nearest even.
/// A float becomes an integer by truncation, saturating, with NaN as 0. Integers wrap around.
/// Anything but zero is true.
Array copy(const Array& x, const CopyOptions& options = {}, const Output& out = {});

struct ConcatOptions {
  std::int64_t axis = 0;
};

/// Joins arrays of one dtype whose shapes differ only along the axis. Its backward is `split`.
Array concat(std::span<const Array> arrays, const ConcatOptions& options = {},
             const Output& out = {});

struct SplitOptions {
  /// Sizes that add up to the axis's, or one size that repeats until a last, perhaps shorter chunk.
  Dims sizes = 1;
  std::int64_t axis = 0;
};

/// Copies of consecutive slices of `x`. `out` is empty or has an item for each chunk. Its backward
/// is `concat`.
std::vector<Array> split(const Array& x, const SplitOptions& options = {},
                         std::span<const Output> out = {});

/// How padding is filled. The examples show two elements of padding before 1 2 3.
enum class PadMode : std::uint8_t {
  constant,   ///< A value. Only here may an amount be negative, which crops.
  reflect,    ///< 3 2. An amount must be less than the axis's size.
  replicate,  ///< 1 1.
  circular,   ///< 2 3. An amount must be at most the axis's size.
};
std::span<const std::string_view> choices(PadMode);

struct PadOptions {
  /// Each list has amounts for the last axes, in their order. The other axes get none.
  Dims before = {};
  Dims after = {};
  PadMode mode = PadMode::constant;
  /// The constant, as for `fill`.
  double value = 0;
  std::optional<std::int64_t> integer = {};
};

/// `x` with more positions at the ends of its axes, which `mode` fills.
Array pad(const Array& x, const PadOptions& options, const Output& out = {});
/// The gradient of `x`, given that of the result of `pad`.
Array pad_backward(const Array& grad, const PadOptions& options, const Output& out = {});

struct FillOptions {
  Shape shape = {};
  DType dtype = DType::f32;
  /// A floating dtype rounds it. An integer dtype truncates it, and must then hold it.
  double value = 0;
  /// An exact integer to use in place of `value`. For i64, a `value` of magnitude 2^53 or more is
  /// refused, because it may have been rounded.
  std::optional<std::int64_t> integer = {};
};

/// An array with one value everywhere. Changing the value builds no new plan.
Array fill(const FillOptions& options, const Output& out = {});

struct RangeOptions {
  /// For an integer dtype they must be whole, and below 2^53 in magnitude.
  double start = 0;
  double stop = 0;
  double step = 1;
  /// Any but bool. An integer dtype must hold every element.
  DType dtype = DType::i64;
  /// A start, a stop and a step of any magnitude, which take the place of those above.
  OptionalDims integers = {};
};

/// `start + i * step` for each `i` below `ceil((stop - start) / step)`. Integers are exact, and
/// floats are computed in f64. A step that leads away from `stop` is an error.
Array range(const RangeOptions& options, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
