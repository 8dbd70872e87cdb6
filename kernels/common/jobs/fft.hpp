#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/common/jobs/items.hpp"

namespace opweave::kernels {

template <class T>
struct ComplexPair {
  T real;
  T imaginary;
};

/// The transform of all lines along one axis. A library transforms contiguous complex lines, and
/// this says how those are read from the input and written to the output. The two may be one array
/// if both are pairs.
struct FftPass {
  /// In the order of Fourier::Kind, which explains them.
  enum class Kind : std::uint8_t { pairs, real_to_half, half_to_real };

  OW_HOST_DEVICE std::int64_t line_count() const { return lines.outer * lines.inner; }
  OW_HOST_DEVICE std::int64_t half() const { return (lines.length / 2) + 1; }
  OW_HOST_DEVICE std::int64_t read_length() const {
    return kind == Kind::half_to_real ? half() : lines.length;
  }
  OW_HOST_DEVICE std::int64_t written_length() const {
    return kind == Kind::real_to_half ? half() : lines.length;
  }
  /// The first point of a line, among lines of this length.
  OW_HOST_DEVICE std::int64_t start_of(std::int64_t line, std::int64_t length) const {
    return (line / lines.inner * length * lines.inner) + (line % lines.inner);
  }
  OW_HOST_DEVICE bool is_interior(std::int64_t k) const { return k > 0 && 2 * k != lines.length; }

  /// Any point of the whole line that starts at `start`.
  template <class T>
  OW_HOST_DEVICE ComplexPair<T> read(const T* from, std::int64_t start, std::int64_t k) const {
    if (kind == Kind::real_to_half) return {from[start + (k * lines.inner)], 0};
    const bool is_mirrored = k >= read_length();
    const T* const pair =
        from + (2 * (start + ((is_mirrored ? lines.length - k : k) * lines.inner)));
    if (kind == Kind::pairs) return {pair[0], pair[1]};
    if (!is_interior(k)) return {pair[0], 0};
    const auto factor = static_cast<T>(interior);
    return {factor * pair[0], (is_mirrored ? -factor : factor) * pair[1]};
  }

  template <class T, class Real>
  OW_HOST_DEVICE void write(T* to, std::int64_t start, std::int64_t k,
                            ComplexPair<Real> value) const {
    const std::int64_t at = start + (k * lines.inner);
    const auto factor =
        static_cast<Real>(kind == Kind::real_to_half && is_interior(k) ? scale * interior : scale);
    if (kind == Kind::half_to_real) {
      to[at] = static_cast<T>(factor * value.real);
    } else {
      to[2 * at] = static_cast<T>(factor * value.real);
      to[(2 * at) + 1] = static_cast<T>(factor * value.imaginary);
    }
  }

  Kind kind;
  bool is_inverse;
  /// The length is the number of points.
  AxisLines lines;
  double scale;
  double interior;
};

/// An item is one point of the contiguous lines.
struct GatherFftLines {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const std::int64_t length = pass.lines.length;
    lines[i] = pass.read(from, pass.start_of(i / length, pass.read_length()), i % length);
  }

  FftPass pass;
  const float* from;
  ComplexPair<float>* lines;
};

/// An item is one point of the output.
struct ScatterFftLines {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const std::int64_t length = pass.written_length();
    pass.write(to, pass.start_of(i / length, length), i % length,
               lines[(i / length * pass.lines.length) + (i % length)]);
  }

  FftPass pass;
  const ComplexPair<float>* lines;
  float* to;
};

}  // namespace opweave::kernels
