#pragma once

#include "opweave/ops/norm.hpp"

#pragma GCC visibility push(default)

/// A transformer's residual connection with the norm that follows it: `sum = x + residual`, and
/// then the norm of `sum`. The results are those of `add` and the norm as two calls, but a GPU
/// reads the data once. `residual` has the dtype and shape of `x`.
///
/// For the gradients, give `sum` to the norm's own backward operator as its `x`.
namespace opweave {

template <class T>
struct AddedAndNormalized {
  T result = {};
  /// Skip it if only the norm is needed.
  T sum = {};
};

template <class T>
struct AddedAndNormalizedSaving {
  T result = {};
  T sum = {};
  /// An RMS norm has none.
  T mean = {};
  T rstd = {};
};

/// `sum = x + residual`, and `layer_norm` of that sum.
AddedAndNormalized<Array> add_layer_norm(const Array& x, const Array& residual,
                                         const Array& scale = {}, const Array& bias = {},
                                         const LayerNormOptions& options = {},
                                         const AddedAndNormalized<Output>& out = {},
                                         const Epilogue& epilogue = {});

AddedAndNormalizedSaving<Array> add_layer_norm_saving(
    const Array& x, const Array& residual, const Array& scale = {}, const Array& bias = {},
    const LayerNormOptions& options = {}, const AddedAndNormalizedSaving<Output>& out = {},
    const Epilogue& epilogue = {});

/// `sum = x + residual`, and `rms_norm` of that sum.
AddedAndNormalized<Array> add_rms_norm(const Array& x, const Array& residual,
                                       const Array& scale = {}, const RmsNormOptions& options = {},
                                       const AddedAndNormalized<Output>& out = {},
                                       const Epilogue& epilogue = {});

AddedAndNormalizedSaving<Array> add_rms_norm_saving(
    const Array& x, const Array& residual, const Array& scale = {},
    const RmsNormOptions& options = {}, const AddedAndNormalizedSaving<Output>& out = {},
    const Epilogue& epilogue = {});

}  // namespace opweave

#pragma GCC visibility pop
