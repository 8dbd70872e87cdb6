conv:
  same_size: {inputs: [[2, 8, 4, 4], [8, 8, 3, 3], [8]], options: {padding: 1}, aliasing: true}
  tails: {inputs: [[1, 3, 7, 6], [19, 3, 3, 2], [19]], options: {stride: [2, 1], padding: [1, 0]}}
  pointwise: {inputs: [[2, 20, 3, 3], [6, 20, 1, 1]], dtypes: [f32, bf16, f16, f64]}
  strided_pointwise: {inputs: [[1, 16, 6, 5], [16, 16, 1, 1]], options: {stride: 2}}
  one_pixel: {inputs: [[1, 1, 1, 1], [1, 1, 1, 1], [1]]}
  dilated: {inputs: [[1, 4, 8, 8], [6, 4, 3, 3]], options: {dilation: [2, 3], padding: 2}}
  strided_and_dilated:
    inputs: [[1, 4, 9, 13], [4, 4, 3, 4], [4]]
    options: {stride: [2, 6], dilation: [3, 4], padding: [1, 5]}
    dtypes: [f32]
  long_sums: {inputs: [[1, 8, 520], [8, 4, 2]], options: {groups: 2, padding: 1}, dtypes: [f32]}
  grouped: {inputs: [[2, 6, 5, 5], [4, 3, 3, 3], [4]], options: {groups: 2, padding: 1}}
  depthwise: {inputs: [[1, 10, 6, 6], [10, 1, 3, 3], [10]], options: {groups: 10, padding: 1}}
  depthwise_multiplier: {inputs: [[1, 4, 5, 5], [8, 1, 3, 3]], options: {groups: 4, stride: 2}}
  asymmetric: {inputs: [[1, 4, 5, 6], [4, 4, 2, 3]], options: {padding: [0, 2], padding_end: [1, 0]}}
  padding_wider_than_kernel: {inputs: [[1, 2, 3, 3], [2, 2, 1, 1], [2]], options: {padding: 2}}
  one_axis: {inputs: [[2, 5, 11], [6, 5, 4], [6]], options: {stride: 3, padding: 2}}
  three_axes: {inputs: [[1, 3, 4, 5, 4], [4, 3, 2, 3, 3], [4]], options: {padding: [0, 1, 1]}}
  f32_bias: {inputs: [[1, 4, 4, 4], [4, 4, 3, 3], {shape: [4], dtype: f32}], dtypes: [bf16]}
  non_finite: {inputs: [{shape: [1, 3, 7, 7], special: true}, [5, 3, 2, 2]], smooth: false}
  empty_batch: {inputs: [[0, 4, 4, 4], [4, 4, 3, 3], [4]]}
  no_channels: {inputs: [[1, 0, 4, 4], [4, 0, 3, 3], [4]], torch: false}
  residual:
    inputs: [[1, 8, 4, 4], [8, 8, 3, 3], [8]]
    options: {padding: 1}
    epilogue: [add: [1, 8, 4, 4], relu]
    aliasing: true
  channel_scale: {inputs: [[2, 4, 3, 3], [6, 4, 1, 1]], epilogue: [mul: [6, 1, 1], add: []]}
  steps_after_relu: {inputs: [[2, 4, 3, 3], [6, 4, 1, 1]], epilogue: [relu, add: [3], mul: [2, 1, 3, 1]]}
  gated: {inputs: [[1, 16, 8, 8], [16, 16, 3, 3], [16]], epilogue: [add: [1, 16, 6, 6], silu, mul: [16, 1, 1]]}
  bounded: {inputs: [{shape: [1, 8, 5, 5], special: true}, [8, 8, 1, 1], [8]], epilogue: [relu6]}
  relu_keeps_nan: {inputs: [{shape: [1, 2, 5, 5], special: true}, [4, 2, 1, 1]], epilogue: [relu]}
  winograd_tails: {inputs: [[2, 19, 7, 9], [70, 19, 3, 3], [70]], options: {padding: [1, 2], padding_end: [0, 3]}, dtypes: [f32]}
  winograd_blocks: {inputs: [[1, 16, 21, 18], {shape: [16, 16, 3, 3], range: [-0.2, 0.2]}], epilogue: [add: [1, 16, 19, 16], relu6, gelu], dtypes: [f32]}
  winograd_line: {inputs: [[2, 19, 23], [70, 19, 3], [70]], options: {padding: 1}, dtypes: [f32]}
  winograd_line_dilated: {inputs: [[1, 16, 131], {shape: [17, 16, 7], range: [-0.2, 0.2]}], options: {dilation: 5, padding: 15}, epilogue: [add: [1, 17, 131], relu6, gelu], dtypes: [f32]}
  winograd_lines: {inputs: [[2, 16, 5, 13], [8, 16, 1, 4]], options: {stride: [2, 1], padding: [0, 5], padding_end: [0, 0]}, dtypes: [f32]}
  pairs: {inputs: [[2, 20, 7, 6], [70, 20, 2, 2], [70]], options: {stride: 2, padding: 1}, epilogue: [add: [2, 70, 4, 4], relu], dtypes: [f32]}
  several_passes: {inputs: [[1, 600, 2, 4], [5, 600, 2, 2], [5]], epilogue: [add: [1, 5, 1, 3], relu], dtypes: [f32]}
  several_passes_hardswish: {inputs: [[1, 600, 2, 4], [5, 600, 2, 2], [5]], epilogue: [add: [1, 5, 1, 3], hardswish], dtypes: [f32]}
  depthwise_hardswish: {inputs: [{shape: [1, 20, 5, 9], special: true}, [20, 1, 3, 3]], options: {groups: 20, padding: 1}, epilogue: [hardswish], dtypes: [f32], smooth: false}
  narrow_groups: {inputs: [[1, 24, 5, 17], [24, 4, 3, 3], [24]], options: {groups: 6, padding: 1}, epilogue: [add: [1, 24, 5, 17], relu], dtypes: [f32]}
  first_layer: {inputs: [[2, 3, 20, 19], [18, 3, 7, 7], [18]], options: {stride: 2, padding: 3}, dtypes: [f32]}
  depthwise_lines: {inputs: [[2, 19, 4, 27], [19, 1, 2, 5], [19]], options: {groups: 19, padding: 2}, epilogue: [relu6], dtypes: [f32]}
  depthwise_strided: {inputs: [[1, 20, 5, 41], [20, 1, 3, 3]], options: {groups: 20, stride: 2, padding: 1}, epilogue: [add: [1, 20, 3, 21], silu], dtypes: [f32]}
  depthwise_seven: {inputs: [[1, 4, 23], [4, 1, 7], [4]], options: {groups: 4, padding: 3}, dtypes: [f32]}
  resnet_3x3: {inputs: [[1, 128, 28, 28], [128, 128, 3, 3], [128]], options: {padding: 1}, benchmark: true}

conv_transpose:
  same_size: {inputs: [[2, 8, 4, 4], [8, 8, 3, 3], [8]], options: {padding: 1}, aliasing: true}
  tails:
    inputs: [[1, 3, 4, 3], [3, 19, 3, 2], [19]]
    options: {stride: [2, 3], padding: [1, 0], output_padding: [1, 2]}
    dtypes: [f32, bf16, f16, f64]
  one_pixel: {inputs: [[1, 1, 1, 1], [1, 1, 1, 1], [1]], dtypes: [f32]}
  dilated:
    inputs: [[1, 4, 4, 4], [4, 3, 3, 2]]
    options: {dilation: [2, 3], padding: 2, output_padding: [1, 2]}
    dtypes: [f32]
  grouped: {inputs: [[2, 4, 3, 3], [4, 3, 2, 2], [6]], options: {groups: 2, stride: 2}, dtypes: [f32]}
  depthwise:
    inputs: [[1, 10, 3, 3], [10, 1, 4, 4], [10]]
    options: {groups: 10, stride: 2, padding: 1}
    dtypes: [f32]
  asymmetric:
    inputs: [[1, 4, 4, 4], [4, 2, 2, 3]]
    options: {stride: 2, padding: [0, 3], padding_end: [1, 0], output_padding: 1}
    dtypes: [f32]
  spare_window:
    inputs: [[1, 4, 5], [4, 3, 2], [3]]
    options: {dilation: 3, output_padding: 2}
    dtypes: [f32]
  one_axis: {inputs: [[2, 5, 6], [5, 6, 2], [6]], options: {stride: 3}, dtypes: [f32]}
  three_axes: {inputs: [[1, 3, 2, 3, 2], [3, 4, 2, 3, 2], [4]], options: {stride: [2, 1, 2]}, dtypes: [f32]}
  f32_bias: {inputs: [[1, 4, 3], [4, 4, 3], {shape: [4], dtype: f32}], dtypes: [bf16], backward: false}
  non_finite: {inputs: [{shape: [1, 3, 4, 4], special: true}, [3, 5, 2, 2]], dtypes: [f32], smooth: false}
  strided_non_finite:
    inputs: [{shape: [1, 3, 4, 4], special: true}, [3, 4, 3, 1]]
    options: {stride: 2}
    dtypes: [f32]
    smooth: false
  empty_batch: {inputs: [[0, 4, 3, 3], [4, 2, 3, 3], [2]], dtypes: [f32]}
  residual:
    inputs: [[1, 4, 2, 2], [4, 6, 2, 2], [6]]
    options: {stride: 2}
    epilogue: [add: [1, 6, 4, 4], relu, mul: [6, 1, 1]]
  unet_up: {inputs: [[1, 256, 28, 28], [256, 128, 2, 2], [128]], options: {stride: 2}, benchmark: true}
