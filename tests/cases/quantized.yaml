# Scales are not powers of two, so that the order of the roundings shows.
quantize:
  per_tensor: {inputs: [[2, 8, 4, 4], &scale {shape: [], dtype: f32, data: [0.0137]}, &u8 {shape: [], dtype: u8, data: [121]}], aliasing: true}
  signed: {inputs: [[3, 37], *scale, &s8 {shape: [1], dtype: s8, data: [-7]}], dtypes: [f32]}
  ties: {inputs: [{shape: [20], data: [-1.25, -0.75, -0.25, 0.25, 0.75, 1.25]}, {shape: [], data: [0.5]}, *u8]}
  non_finite: {inputs: [{shape: [2, 19], special: true}, *scale, *s8], dtypes: [f32]}
  per_channel: {inputs: [[2, 5, 3, 3], &scales {shape: [5], dtype: f32, range: [0.01, 0.03]}, {shape: [5], dtype: s8, range: [-9, 9]}]}
  last_axis: {inputs: [[4, 5], *scales, *u8], options: {axis: -1}, dtypes: [f32]}
  whole_rank: {inputs: [[4, 6], {shape: [4, 1], range: [0.01, 0.03]}, {shape: [4, 6], dtype: u8}], dtypes: [f32]}
  no_axes: {inputs: [[], *scale, *u8], dtypes: [f32]}
  empty: {inputs: [[0, 3], *scale, *u8], dtypes: [f32]}
  activations: {inputs: [[8, 64, 56, 56], *scale, *u8], benchmark: true}

dequantize:
  per_tensor: {inputs: [[2, 8, 4, 4], *scale, []], dtypes: [u8, s8], aliasing: true}
  symmetric: {inputs: [[3, 37], *scale], dtypes: [s8, i32]}
  wide: {inputs: [{shape: [9], range: [-2000000000, 2000000000]}, *scale, [1]], dtypes: [i32]}
  per_channel: {inputs: [[5, 2, 3, 3], *scales, [5]], options: {axis: 0}, dtypes: [s8, u8]}
  to_half: {inputs: [[3, 9], {shape: [], dtype: f16, data: [0.25]}, []], dtypes: [u8], torch: false}
  epilogue: {inputs: [[2, 6, 3, 3], *scale, []], epilogue: [mul: {shape: [2, 6, 1, 1], dtype: f32}, gelu], dtypes: [u8]}
  activations: {inputs: [[8, 64, 56, 56], *scale, []], dtypes: [u8], benchmark: true}

requantize:
  per_tensor: {inputs: [[2, 8, 4, 4], *scale, [], &coarse {shape: [], dtype: f32, data: [0.0213]}, *u8], dtypes: [u8, s8], aliasing: true}
  per_channel: {inputs: [[2, 5, 7], *scales, null, *scale, *s8], dtypes: [s8, i32]}
  relu: {inputs: [[3, 37], *scale, [], *scale, *s8], epilogue: [relu], dtypes: [s8]}
  activation: {inputs: [[3, 37], *coarse, [], *scale, *u8], epilogue: [hardswish], dtypes: [u8]}
  four_operands: {inputs: [[3, 5], *scale, [], *coarse, *u8], epilogue: [add: &reals {shape: [3, 5], dtype: f32}, mul: *reals, add: {shape: [], dtype: f32}, mul: *reals], dtypes: [u8]}
  activations: {inputs: [[8, 64, 56, 56], *scale, [], *coarse, *u8], dtypes: [u8], benchmark: true}

dynamic_quantize:
  mixed: {inputs: [[2, 8, 4, 4]], dtypes: [f32], aliasing: true}
  positive: {inputs: [{shape: [3, 37], range: [1, 5]}], dtypes: [f32]}
  negative: {inputs: [{shape: [700], range: [-5, -1]}], dtypes: [f32]}
  zeros: {inputs: [{shape: [5], data: [0]}], dtypes: [f32]}
  non_finite: {inputs: [{shape: [2, 19], special: true}], dtypes: [f32], torch: false}
  infinite: {inputs: [{shape: [4], data: [1, .inf, -2, 0]}], dtypes: [f32], torch: false}
  empty: {inputs: [[0, 3]], dtypes: [f32], torch: false}
  tokens: {inputs: [[512, 3072]], dtypes: [f32], benchmark: true}

# The inputs are x, weights, bias, and the scale and zero point of x, of the weights and of the
# result; then the residual with its own, and those of the product.
quantized_conv:
  residual:
    inputs: [[2, 8, 4, 4], &w8 {shape: [8, 8, 3, 3], dtype: s8}, &b8 {shape: [8], dtype: f32}, *scale, [], &ws8 {shape: [8], dtype: f32, range: [0.0005, 0.002]}, null, *coarse, *u8,
             [2, 8, 4, 4], *scale, [], *coarse, *s8]
    options: {padding: 1}
    dtypes: [u8, s8]
    aliasing: true
  sums: {inputs: [[1, 4, 5, 5], [3, 4, 2, 2]], dtypes: [u8, s8]}
  extremes: {inputs: [{shape: [1, 12, 2, 2], data: [255]}, {shape: [2, 12, 1, 1], dtype: s8, data: [127, 127, -128, -128, -128]}], dtypes: [u8]}
  zero_points: {inputs: [[1, 20, 5, 4], [5, 20, 3, 3], {shape: [5], dtype: i32}, null, [], null, [5]], options: {padding: 1, stride: [2, 1]}, dtypes: [u8, s8]}
  winograd:
    inputs: [[2, 18, 3, 5], {shape: [8, 18, 3, 3], dtype: s8}, *b8, *scale, [], *ws8, null, *coarse, *u8, [2, 8, 3, 5], *scale, []]
    options: {padding: 1}
    dtypes: [u8, s8]
  first_layer: {inputs: [[2, 3, 9, 11], {shape: [8, 3, 5, 5], dtype: s8}, *b8, *scale, [], *ws8, null, *coarse, *s8], options: {stride: 2, padding: 2}, dtypes: [u8, s8]}
  one_pixel:
    inputs: [{shape: [1, 2, 1], data: [1, 2]}, {shape: [1, 2, 3], dtype: s8, data: [1, 10, 1, 1, 100, 1]}]
    options: {padding: 1}
    dtypes: [u8]
  one_channel: {inputs: [[1, 1, 6, 6], [2, 1, 3, 3], null, null, [], null, []], dtypes: [u8]}
  odd_channels: {inputs: [[1, 19, 3, 4], [70, 19, 2, 2], null, null, [], null, []], options: {padding: 1}, dtypes: [s8]}
  to_reals: {inputs: [[1, 8, 4, 4], *w8, {shape: [8], dtype: i32, range: [-9000, 9000]}, *scale, null, &fine {shape: [], dtype: f32, data: [0.00117]}], options: {dilation: 2, padding: 2}, dtypes: [u8]}
  zero_is_padding: {inputs: [[1, 8, 7, 7], *w8, *b8, *scale, {shape: [], data: [0]}, *ws8, null, *coarse, *u8], options: {padding: 1}, dtypes: [u8]}
  mostly_padding: {inputs: [[1, 2, 1, 2], [3, 2, 2, 2], null, null, []], options: {padding: 3, padding_end: [0, 4]}, dtypes: [u8]}
  groups: {inputs: [[2, 8, 4, 4], {shape: [8, 4, 3, 3], dtype: s8}, *b8, *scale, [], *ws8, {shape: [8], dtype: s8, range: [-3, 3]}, *coarse, *u8], options: {groups: 2, padding: 1}, dtypes: [u8]}
  odd_groups: {inputs: [[1, 9, 4, 4], [6, 3, 2, 2], null, null, [], null, [6]], options: {groups: 3}, dtypes: [s8]}
  depthwise: {inputs: [[2, 8, 5, 6], {shape: [8, 1, 3, 3], dtype: s8}, *b8, *scale, [], *ws8, null, *scale, *u8], options: {groups: 8, padding: 1}, dtypes: [u8, s8]}
  depthwise_sums: {inputs: [[1, 70, 5, 4], [70, 1, 2, 3], null, null, [], null, [70]], options: {groups: 70, padding: 1, stride: 2}, dtypes: [u8, s8]}
  one_axis: {inputs: [[2, 4, 9], [3, 4, 3], null, null, []], options: {padding: 1, dilation: 2}, dtypes: [u8]}
  three_axes: {inputs: [[1, 2, 3, 3, 4], [2, 2, 2, 2, 2], null, null, []], options: {padding: 1}, dtypes: [u8], unusual: true}
  no_channels: {inputs: [[1, 0, 3, 3], [8, 0, 1, 1], *b8, *scale, null, *fine], dtypes: [u8], unusual: true, torch: false}
  relu: {inputs: [[1, 8, 4, 4], *w8, *b8, *scale, [], *ws8, null, *scale, *s8, [8, 1, 1], *scale], epilogue: [relu6], dtypes: [u8]}
  real_residual: {inputs: [[1, 8, 4, 4], *w8, *b8, *scale, [], *ws8], epilogue: [add: {shape: [1, 8, 2, 2], dtype: f32}, relu], dtypes: [s8]}
  activation: {inputs: [[2, 8, 4, 4], *w8, *b8, *scale, [], *ws8, null, *scale, *u8], epilogue: [silu, mul: {shape: [2, 8, 1, 1], dtype: f32}], dtypes: [u8]}
  program:
    inputs: [[2, 8, 4, 4], *w8, *b8, *scale, [], *ws8, null, *scale, *u8]
    operands: [{shape: [2, 8, 2, 2], dtype: f32}, {shape: [2, 1, 2, 1], dtype: f32}]
    epilogue: [[add, head, x0], [clamp, s0, {max: 2}], [sub, s1, x1], [maximum, s2, x0]]
    dtypes: [u8]
  resnet:
    inputs: [[1, 128, 28, 28], {shape: [128, 128, 3, 3], dtype: s8}, {shape: [128], dtype: f32}, *scale, [], *fine, null, *coarse, *u8]
    options: {padding: 1}
    dtypes: [u8]
    benchmark: true

quantized_matmul:
  residual:
    inputs: [[8, 8], &m8 {shape: [8, 8], dtype: s8}, *b8, *scale, [], *ws8, null, *coarse, *u8, [8, 8], *scale, [], *coarse, *s8]
    dtypes: [u8, s8]
    aliasing: true
  extremes: {inputs: [{shape: [1, 2], data: [255]}, {shape: [2, 1], dtype: s8, data: [127]}], dtypes: [u8]}
  zero_points: {inputs: [[2, 13, 21], [21, 70], {shape: [70], dtype: i32}, null, [], null, [70]], dtypes: [u8, s8]}
  many_rows: {inputs: [[61, 12], [12, 17], null, null, []], dtypes: [s8]}
  vector: {inputs: [[8], *m8, *b8, *scale, [], *fine], dtypes: [u8]}
  stacks: {inputs: [[2, 3, 5, 8], [2, 3, 8, 7], null, *scale, [], *fine, [], *scale, *u8, [2, 1, 1, 7], *scale, []], dtypes: [u8, s8]}
  broadcast: {inputs: [[2, 1, 4, 6], [3, 6, 5], null, null, [], null, [5]], dtypes: [u8]}
  vector_by_stack: {inputs: [[6], [3, 6, 5]], dtypes: [s8]}
  no_depth: {inputs: [[3, 0], [0, 4]], dtypes: [u8], unusual: true}
  non_finite: {inputs: [[3, 8], *m8, {shape: [8], dtype: f32, data: [.nan, .inf, -.inf, 1]}, *scale, [], *ws8, null, *coarse, *s8], dtypes: [u8]}
  activation: {inputs: [[9, 8], *m8, *b8, *scale, [], *ws8], epilogue: [gelu], dtypes: [u8]}
  real_residual: {inputs: [[9, 8], *m8, *b8, *scale, [], *ws8], epilogue: [add: {shape: [9, 8], dtype: f32}], dtypes: [u8]}
  program: {inputs: [[9, 8], *m8, *b8, *scale, [], *ws8], epilogue: [relu, [mul, s0, s0], [sub, 1, s1]], dtypes: [u8]}
  bert: {inputs: [[128, 768], {shape: [768, 3072], dtype: s8}, {shape: [3072], dtype: f32}, *scale, [], *fine], dtypes: [u8], benchmark: true}

quantized_add:
  same_shape: {inputs: [[2, 8, 4, 4], [2, 8, 4, 4], *scale, [], *coarse, [], *coarse, *u8], dtypes: [u8, s8], aliasing: true}
  to_reals: {inputs: [[3, 37], {shape: [37], dtype: s8}, *scale, [], *coarse], dtypes: [u8]}
  both_broadcast: {inputs: [[3, 1], [1, 5], *scale, null, *coarse, null, *coarse, *s8], dtypes: [s8]}
  relu: {inputs: [[2, 5, 3, 3], [5, 1, 1], *scale, [], *coarse, [], *scale, *s8], epilogue: [relu], dtypes: [u8]}
  four_operands: {inputs: [[3, 5], [3, 5], *scale, [], *coarse, [], *coarse, *u8], epilogue: [add: *reals, mul: *reals, add: *reals, mul: *reals], dtypes: [u8]}
  activations: {inputs: [[8, 64, 56, 56], [8, 64, 56, 56], *scale, [], *coarse, [], *coarse, *u8], dtypes: [u8], benchmark: true}

quantized_avg_pool:
  same_size: {inputs: [[2, 8, 4, 4], *scale, [], *scale, *u8], options: {kernel: 3, stride: 1, padding: 1}, dtypes: [u8, s8], aliasing: true}
  whole_image: {inputs: [[2, 70, 3, 5], *coarse, [], *scale, *s8], options: {kernel: [3, 5]}, dtypes: [u8]}
  padding_does_not_count: {inputs: [[1, 19, 6, 7], *scale, []], options: {kernel: 3, stride: 2, padding: 1, ceil_mode: true, count_include_pad: false}, dtypes: [s8]}
  one_axis: {inputs: [[2, 3, 21], *scale, null, *scale, *u8], options: {kernel: 4, stride: 3, padding: 2}, dtypes: [u8]}
  three_axes: {inputs: [[1, 4, 4, 5, 6], *scale, [], *scale, *u8], options: {kernel: [2, 3, 2]}, dtypes: [u8]}
  activations: {inputs: [[8, 128, 56, 56], *scale, [], *scale, *u8], dtypes: [u8], benchmark: true}
