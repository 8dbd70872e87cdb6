#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Reductions over any set of axes, and running sums and products. A result has the dtype of `x`
/// unless its function says otherwise, so sums and products of integers wrap around.
namespace opweave {

struct ReduceOptions {
  /// Every axis if not given. An empty list reduces none.
  OptionalDims axes = {};
  /// Keeps the reduced axes, with a size of 1.
  bool keep_dims = false;
};

/// The sum of no elements is 0, their product 1 and their mean NaN. `mean` takes floats only.
Array sum(const Array& x, const ReduceOptions& options = {}, const Output& out = {});
Array prod(const Array& x, const ReduceOptions& options = {}, const Output& out = {});
Array mean(const Array& x, const ReduceOptions& options = {}, const Output& out = {});

/// NaN if any element is NaN. A reduced axis must not be empty.
Array min(const Array& x, const ReduceOptions& options = {}, const Output& out = {});
Array max(const Array& x, const ReduceOptions& options = {}, const Output& out = {});

/// The i64 position of the first NaN, or else of the first extreme, counted in row-major order over
/// the reduced axes. A reduced axis must not be empty.
Array argmin(const Array& x, const ReduceOptions& options = {}, const Output& out = {});
Array argmax(const Array& x, const ReduceOptions& options = {}, const Output& out = {});

/// Whether all elements, or any, are nonzero. NaN counts as nonzero. The result is bool.
Array all(const Array& x, const ReduceOptions& options = {}, const Output& out = {});
Array any(const Array& x, const ReduceOptions& options = {}, const Output& out = {});

struct VarianceOptions {
  OptionalDims axes = {};
  bool keep_dims = false;
  /// 1 for a sample's variance, and 0 for a population's.
  double correction = 1;
};

/// `sum((x - mean)^2) / max(count - correction, 0)`, for floats.
Array variance(const Array& x, const VarianceOptions& options = {}, const Output& out = {});

/// Each backward takes the gradient of the result and gives that of `x`.
Array sum_backward(const Array& grad, const Shape& x_shape, const ReduceOptions& options = {},
                   const Output& out = {});
Array mean_backward(const Array& grad, const Shape& x_shape, const ReduceOptions& options = {},
                    const Output& out = {});
/// The gradient is correct also where elements are zero. An element that is infinite or NaN gets
/// NaN.
Array prod_backward(const Array& grad, const Array& x, const ReduceOptions& options = {},
                    const Output& out = {});
/// Ties share the gradient equally. Where the result is NaN, all of its elements get NaN.
Array min_backward(const Array& grad, const Array& x, const ReduceOptions& options = {},
                   const Output& out = {});
Array max_backward(const Array& grad, const Array& x, const ReduceOptions& options = {},
                   const Output& out = {});
Array variance_backward(const Array& grad, const Array& x, const VarianceOptions& options = {},
                        const Output& out = {});

struct CumsumOptions {
  std::int64_t axis = -1;
  /// Leaves each element out of its own sum, so that the first sum is 0.
  bool exclusive = false;
  /// Sums from the end of the axis.
  bool reverse = false;
};

/// The running sum along an axis.
Array cumsum(const Array& x, const CumsumOptions& options = {}, const Output& out = {});
Array cumsum_backward(const Array& grad, const CumsumOptions& options = {}, const Output& out = {});

using CumprodOptions = CumsumOptions;

/// The running product along an axis. The first exclusive product is 1.
Array cumprod(const Array& x, const CumprodOptions& options = {}, const Output& out = {});
/// The gradient is correct also where elements are zero.
Array cumprod_backward(const Array& grad, const Array& x, const CumprodOptions& options = {},
                       const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
