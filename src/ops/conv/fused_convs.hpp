#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/conv/window.hpp"

/// Two internal operators on f32 images, each of which stands for several layers around a pointwise
/// convolution: one with 1 x 1 filters and no stride, padding or groups. The pass `fuse_convs`
/// writes them, so that the values between those layers can stay in a core's cache.
///
/// `separable_conv` is an optional pointwise expansion and its activation, a depthwise convolution
/// and its activation, and an optional pointwise projection. Its saved output is the mean over the
/// pixels of what the projection would read: the squeeze of a squeeze-and-excite block.
///
/// `scaled_conv` is the projection of `activation((x + shift) * scale + offset)`. Each of those
/// operands is [N or 1, C, 1, 1]. That is an excitation, or a batch norm ahead of its layer.
namespace opweave::fused_convs {

enum class Activation : std::uint8_t { none, relu, relu6, hardswish, silu };

std::span<const std::string_view> choices(Activation);

struct Options {
  /// These three are the depthwise convolution's.
  Dims stride = 1;
  Dims padding = 0;
  Dims padding_end = 0;
  Activation after_expansion = Activation::none;
  Activation before_projection = Activation::none;
};

/// The positions of the inputs. Both operators start as `conv` does.
inline constexpr int kProjection = 1;
inline constexpr int kProjectionBias = 2;
inline constexpr int kDepthwise = 3;
inline constexpr int kDepthwiseBias = 4;
inline constexpr int kExpansion = 5;
inline constexpr int kExpansionBias = 6;
inline constexpr int kShift = 3;
inline constexpr int kScale = 4;
inline constexpr int kOffset = 5;

inline bool is_separable(const Problem& problem) { return problem.op->name == "separable_conv"; }

/// Whether the CPU's depthwise kernel, and so `separable_conv`, takes a window of this width and
/// horizontal stride.
inline bool is_usual_window(std::int64_t taps, std::int64_t stride) {
  return (taps == 3 || taps == 5 || taps == 7) && stride <= 2;
}

/// The depthwise convolution's window, or a window of one tap for `scaled_conv`.
Window window_of(const Problem& problem);

std::vector<OpDef> definitions();

}  // namespace opweave::fused_convs
