// A signal's last axis has size 1 for real values, and size 2 for complex ones.

#include <numbers>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/fft.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::onnx {
namespace {

/// `x`, cut or padded with zeros at the end of an axis.
Array with_length(const Array& x, int axis, const Size& length) {
  if (sizes_of(x)[axis] >= length) return slice(x, axis, 0, length);
  Sizes missing = sizes_of(x);
  missing[axis] = length - missing[axis];
  return concat(Results{x, broadcast_to(scalar_like(x, 0), missing)}, {axis});
}

Array as_pairs(const Array& x) {
  if (const Size parts = sizes_of(x).back(); parts != 1 && parts != 2)
    fail(ErrorCode::shape, "the signal's last axis has size ", parts, ", expected 1 or 2");
  return with_length(x, x.rank() - 1, 2);
}

Array spectrum_of(const Array& x, int axis, bool is_one_sided) {
  if (is_one_sided && sizes_of(x).back() == 1) return rfft(x.index(-1, 0), {axis});
  const Array whole = fft(as_pairs(x), {axis});
  return is_one_sided ? slice(whole, axis, 0, (sizes_of(x)[axis] / 2) + 1) : whole;
}

Results transform(const Call& c) {
  const Array& x = c.ranked(0, 2);
  const std::int64_t given = c.opset < 20 ? c.integer("axis", 1)
                             : c.has(2)   ? read_integer(c[2])
                                          : -2;
  const int axis = checked_axis(given, x.rank());
  const bool is_one_sided = c.flag("onesided");
  const bool gives_reals = is_one_sided && c.flag("inverse");
  const Size points = sizes_of(x)[axis];
  const Size length = bounded("dft_length",
                              c.has(1)      ? size_in(c[1])
                              : gives_reals ? 2 * (points - 1)
                                            : points,
                              1);
  if (gives_reals) {
    const Array half = as_pairs(with_length(x, axis, (length / 2) + 1));
    return {unsqueezed(call_with_sizes("irfft", {half}, IrfftOptions{axis}, {{"length", {length}}}),
                       -1)};
  }
  const Array signal = with_length(x, axis, length);
  return {c.flag("inverse") ? ifft(as_pairs(signal), {axis})
                            : spectrum_of(signal, axis, is_one_sided)};
}

Results transform_frames(const Call& c) {
  const Array signal = c.ranked(0, 2, 3).rank() == 2 ? unsqueezed(c[0], -1) : c[0];
  const Size samples = sizes_of(signal)[1];
  const Size step = bounded("frame_step", size_in(c[1]), 1);
  const Size length = bounded("frame_length",
                              c.has(3)   ? size_in(c[3])
                              : c.has(2) ? sizes_of(c.ranked(2, 1, 1))[0]
                                         : samples,
                              1);
  const Size count = max_of(((samples - length) / step) + 1, 0);
  Array frames =
      index_select(signal, add(mul(positions(count, 1), scalar(step)), positions(length)), {1});
  if (c.has(2)) frames = mul(frames, reshape(c[2], {length, 1}));
  return {spectrum_of(frames, 2, c.flag("onesided", true))};
}

/// A window that is a sum of cosines with these coefficients, from the constant on.
Results cosine_window(const Call& c, std::initializer_list<double> coefficients) {
  const Size size = bounded("size", size_in(c[0]), 0);
  const Array steps = arange(0, size, 1, DType::f64);
  const Array period = as(scalar(c.flag("periodic", true) ? size : size - 1), DType::f64);
  Array window = scalar_like(steps, 0);
  for (double turns = 0; const double coefficient : coefficients) {
    const Array angles =
        div(mul(steps, scalar_like(steps, 2 * std::numbers::pi * turns++)), period);
    window = add(window, mul(cos(angles), scalar_like(steps, coefficient)));
  }
  return {as(window, dtype_from(c.integer("output_datatype", 1)))};
}

Results hamming_window(const Call& c) {
  if (c.opset < 29) return cosine_window(c, {25.0 / 46, -21.0 / 46});
  return cosine_window(c, {c.real("alpha", 0.54F), -c.real("beta", 0.46F)});
}

}  // namespace

Converters fourier_operators() {
  return {{"BlackmanWindow", [](const Call& c) { return cosine_window(c, {0.42, -0.5, 0.08}); }},
          {"DFT", transform},
          {"HammingWindow", hamming_window},
          {"HannWindow", [](const Call& c) { return cosine_window(c, {0.5, -0.5}); }},
          {"STFT", transform_frames}};
}

}  // namespace opweave::onnx
