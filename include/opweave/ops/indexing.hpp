#pragma once

#include <optional>
#include <span>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Reading and writing the elements that arrays of indices pick, in any dtype.
///
/// Indices are i32 or i64, and negative ones count from the back. One that is out of range is an
/// error: before anything is written on the CPU, and at the next read, wait or call on a GPU.
/// Where indices repeat, the last in row-major order wins and sums run in that order, whatever the
/// layouts and threads. Half types are summed in f32.
///
/// An operator that gives a changed `x` touches only the picked elements if `out` is `x` itself.
namespace opweave {

struct EmbeddingOptions {
  /// A row that gets no gradient. It is looked up like any other.
  std::optional<std::int64_t> padding_index = {};
};

/// The rows of `weights` [N, D] that `indices` picks, in the shape [...indices, D].
Array embedding(const Array& weights, const Array& indices, const EmbeddingOptions& options = {},
                const Output& out = {});

/// The dense gradient of the weights. Accumulating it touches only the picked rows.
Array embedding_backward(const Array& grad, const Array& indices, const Shape& weights_shape,
                         const EmbeddingOptions& options = {}, const Output& out = {});

struct IndexOptions {
  std::int64_t axis = 0;
};

/// `out[i, j] = x[i, indices[i, j]]` for axis 1. `indices` has the rank of `x` and is not longer
/// than `x` on any other axis.
Array gather(const Array& x, const Array& indices, const IndexOptions& options = {},
             const Output& out = {});
Array gather_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                      const IndexOptions& options = {}, const Output& out = {});

/// `out[i, ..., k] = x[i, indices[...], k]` for axis 1: the axes of `indices`, of which there may
/// be any number, take the place of the axis.
Array index_select(const Array& x, const Array& indices, const IndexOptions& options = {},
                   const Output& out = {});
Array index_select_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                            const IndexOptions& options = {}, const Output& out = {});

/// NumPy's `x[:, indices[0], indices[1]]` for axis 1: the arrays index consecutive axes, and the
/// shape that they broadcast to takes the place of those. Its backward is `index_put`, adding the
/// gradient to zeros.
Array index(const Array& x, std::span<const Array> indices, const IndexOptions& options = {},
            const Output& out = {});

enum class ScatterReduction : std::uint8_t { none, add };
std::span<const std::string_view> choices(ScatterReduction);

struct ScatterOptions {
  std::int64_t axis = 0;
  /// Whether the new values replace the old ones or are added to them.
  ScatterReduction reduction = ScatterReduction::none;
};

/// One T for each gradient of an operator that puts `source` into `x`. As in PyTorch, an element of
/// `source` gets the gradient of its position even if a later one replaced it there.
template <class T>
struct ScatterGradients {
  T x = {};
  T source = {};
};

/// `x`, with `source` put where `gather` would read. `source` is at least as long as `indices` on
/// every axis, or is one value without axes.
Array scatter(const Array& x, const Array& indices, const Array& source,
              const ScatterOptions& options = {}, const Output& out = {});
/// The gradient of `source` has the shape of `indices`.
ScatterGradients<Array> scatter_backward(const Array& grad, const Array& indices,
                                         const ScatterOptions& options = {},
                                         const ScatterGradients<Output>& out = {});

enum class ScatterReducer : std::uint8_t { sum, prod, mean, amax, amin };
std::span<const std::string_view> choices(ScatterReducer);

struct ScatterReduceOptions {
  std::int64_t axis = 0;
  ScatterReducer reduction = ScatterReducer::sum;
  /// Whether an element of `x` takes part in its own reduction. One that no index picks keeps its
  /// value either way.
  bool include_self = true;
};

/// `x`, with each element reduced together with those of `source` that `scatter` would put there.
/// `source` has the shape of `indices`. An extreme is NaN if any of its elements is. The mean of
/// integers is rounded down, and bool has no mean.
Array scatter_reduce(const Array& x, const Array& indices, const Array& source,
                     const ScatterReduceOptions& options = {}, const Output& out = {});
/// Ties for an extreme share its gradient equally, and where it is NaN all its elements get NaN.
/// The gradient of a product is correct also where elements are zero.
ScatterGradients<Array> scatter_reduce_backward(const Array& grad, const Array& x,
                                                const Array& indices, const Array& source,
                                                const ScatterReduceOptions& options = {},
                                                const ScatterGradients<Output>& out = {});

/// `x`, with `source` put where `index_select` would read.
Array index_copy(const Array& x, const Array& indices, const Array& source,
                 const IndexOptions& options = {}, const Output& out = {});
ScatterGradients<Array> index_copy_backward(const Array& grad, const Array& indices,
                                            const IndexOptions& options = {},
                                            const ScatterGradients<Output>& out = {});

/// `x`, with `source` added where `index_select` would read.
Array index_add(const Array& x, const Array& indices, const Array& source,
                const IndexOptions& options = {}, const Output& out = {});
ScatterGradients<Array> index_add_backward(const Array& grad, const Array& indices,
                                           const IndexOptions& options = {},
                                           const ScatterGradients<Output>& out = {});

/// `x`, with `source` broadcast and put where `index` would read. The gradient of the broadcast
/// `source` is `index` of the result's gradient. The gradient of `x` is the result's gradient, with
/// zeros put at the indices unless the reduction is `add`.
Array index_put(const Array& x, const Array& source, std::span<const Array> indices,
                const ScatterOptions& options = {}, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
