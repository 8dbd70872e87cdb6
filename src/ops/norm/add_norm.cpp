// The typed functions of the norms that add a residual first. norm.cpp defines the operators.

#include "opweave/ops/add_norm.hpp"

#include "ops/define.hpp"

namespace opweave {

AddedAndNormalized<Array> add_layer_norm(const Array& x, const Array& residual, const Array& scale,
                                         const Array& bias, const LayerNormOptions& options,
                                         const AddedAndNormalized<Output>& out,
                                         const Epilogue& epilogue) {
  const auto [result, sum] = call_for_all<"add_layer_norm">({x, residual, scale, bias}, options,
                                                            {out.result, out.sum}, &epilogue);
  return {result, sum};
}

AddedAndNormalizedSaving<Array> add_layer_norm_saving(const Array& x, const Array& residual,
                                                      const Array& scale, const Array& bias,
                                                      const LayerNormOptions& options,
                                                      const AddedAndNormalizedSaving<Output>& out,
                                                      const Epilogue& epilogue) {
  const auto [result, sum, mean, rstd] = call_for_all<"add_layer_norm">(
      {x, residual, scale, bias}, options, {out.result, out.sum, out.mean, out.rstd}, &epilogue);
  return {result, sum, mean, rstd};
}

AddedAndNormalized<Array> add_rms_norm(const Array& x, const Array& residual, const Array& scale,
                                       const RmsNormOptions& options,
                                       const AddedAndNormalized<Output>& out,
                                       const Epilogue& epilogue) {
  const auto [result, sum] =
      call_for_all<"add_rms_norm">({x, residual, scale}, options, {out.result, out.sum}, &epilogue);
  return {result, sum};
}

AddedAndNormalizedSaving<Array> add_rms_norm_saving(const Array& x, const Array& residual,
                                                    const Array& scale,
                                                    const RmsNormOptions& options,
                                                    const AddedAndNormalizedSaving<Output>& out,
                                                    const Epilogue& epilogue) {
  const auto [result, sum, rstd] = call_for_all<"add_rms_norm">(
      {x, residual, scale}, options, {out.result, out.sum, out.rstd}, &epilogue);
  return {.result = result, .sum = sum, .rstd = rstd};
}

}  // namespace opweave
