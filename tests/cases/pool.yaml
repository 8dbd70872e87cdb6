max_pool avg_pool:
  same_size: {inputs: [[2, 8, 4, 4]], options: {kernel: 3, stride: 1, padding: 1}, aliasing: true}
  halving: {inputs: [[1, 19, 6, 9]], dtypes: [f32, bf16, f16, f64]}
  ceil_mode: {inputs: [[1, 4, 6, 7]], options: {kernel: 3, stride: 2, padding: [1, 0], ceil_mode: true}}
  ceil_mode_drops_a_window: {inputs: [[1, 2, 2, 2]], options: {kernel: 3, padding: 1, ceil_mode: true}}
  one_axis: {inputs: [[2, 3, 21]], options: {kernel: 4, stride: 3, padding: 2}}
  three_axes: {inputs: [[1, 4, 4, 5, 6]], options: {kernel: [2, 3, 2], stride: [2, 1, 2]}}
  few_channels: {inputs: [[11, 3, 3, 4]], options: {stride: 1}, dtypes: [f16]}
  whole_packs: {inputs: [[1, 16, 3, 4]], options: {stride: 1}, dtypes: [bf16]}
  one_channel: {inputs: [[1, 1, 5, 20]], options: {kernel: [1, 3]}}
  asymmetric: {inputs: [[1, 2, 4, 5]], options: {stride: 1, padding_end: 1}, torch: false}
  gaps: {inputs: [[1, 2, 6, 12]], options: {kernel: 2, stride: [3, 4]}, dtypes: [f32]}
  long_windows: {inputs: [[1, 2, 200]], options: {kernel: 150, stride: 9}, dtypes: [f32]}
  non_finite: {inputs: [{shape: [1, 2, 6, 6], special: true}], options: {stride: 1}, smooth: false}
  empty_batch: {inputs: [[0, 2, 4, 4]], unusual: true}
  resnet: {inputs: [[1, 64, 112, 112]], options: {kernel: 3, stride: 2, padding: 1}, benchmark: true}

max_pool:
  bytes: {inputs: [[2, 70, 5, 6]], options: {kernel: 3, stride: 2, padding: 1}, dtypes: [u8, s8], aliasing: true}
  bytes_of_padding: {inputs: [[1, 2, 2, 3]], options: {kernel: [2, 1], padding: [1, 0], dilation: [3, 1]}, dtypes: [s8], torch: false}
  dilated: {inputs: [[1, 4, 7, 8]], options: {kernel: 3, stride: 1, padding: 1, dilation: [2, 3]}}
  all_minus_infinity: {inputs: [{shape: [1, 2, 4, 4], data: [-.inf]}], smooth: false}
  only_padding:
    inputs: [[1, 2, 2, 3]]
    options: {kernel: [2, 1], stride: 1, padding: [1, 0], dilation: [3, 1]}
    torch: false  # Its index is out of range.
    smooth: false

avg_pool:
  without_padding:
    inputs: [[1, 4, 6, 7]]
    options: {kernel: 3, stride: 2, padding: 1, ceil_mode: true, count_include_pad: false}

adaptive_avg_pool adaptive_max_pool:
  uneven: {inputs: [[2, 8, 5, 7]], options: {size: [3, 4]}, aliasing: true}
  one_axis: {inputs: [[1, 19, 13]], options: {size: 5}, dtypes: [f32, f64]}
  growing: {inputs: [[1, 2, 1, 3]], options: {size: [2, 7]}, dtypes: [f32]}
  three_axes: {inputs: [[1, 3, 5, 4, 6]], options: {size: [2, 1, 4]}, dtypes: [f32]}
  to_one_pixel: {inputs: [[2, 3, 4, 5]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [1, 2, 5, 5], special: true}], options: {size: 3}, smooth: false}
  empty_batch: {inputs: [[0, 2, 4, 4]], options: {size: 2}}
  vgg: {inputs: [[8, 512, 12, 12]], options: {size: 7}, benchmark: true}

global_avg_pool global_max_pool:
  image: {inputs: [[2, 8, 3, 4]], aliasing: true}
  one_pixel: {inputs: [[2, 8, 1, 1]]}
  tails: {inputs: [[1, 19, 37]]}
  volume: {inputs: [[2, 3, 2, 3, 4]]}
  empty_batch: {inputs: [[0, 2, 4, 4]]}
  chunks: {inputs: [[1, 2, 23, 25]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [2, 5, 2, 2], special: true}], smooth: false}
  resnet: {inputs: [[8, 2048, 7, 7]], benchmark: true}

adaptive_max_pool global_max_pool:
  bytes: {inputs: [[2, 70, 5, 6]], dtypes: [u8, s8]}

max_pool adaptive_max_pool global_max_pool:
  ties: {inputs: [{shape: [1, 3, 6, 6], data: [0, 1, 1, 0, 1, 0, 0]}], dtypes: [f32], smooth: false}
  many_nans:
    inputs: [{shape: [1, 3, 6, 6], data: [.nan, 1, .inf, .nan, .nan, 0, 2]}]
    dtypes: [f32]
    smooth: false
