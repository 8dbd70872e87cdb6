batch_norm batch_norm_training:
  image: {inputs: [[2, 4, 3, 2], [4], {shape: [4], range: [0.5, 2]}, [4], [4]], aliasing: true}
  tails: {inputs: [[1, 19, 11], [19], {shape: [19], range: [0.5, 2]}], options: {epsilon: 0.1}, dtypes: [f32]}
  features: {inputs: [[5, 6], [6], {shape: [6], range: [0.5, 2]}, null, [6]], dtypes: [f16, f64]}
  whole_packs: {inputs: [[2, 8, 8], [8], {shape: [8], range: [0.5, 2]}, [8], [8]], dtypes: [f16, f32]}
  f32_parameters:
    inputs: [[1, 4, 2, 3, 2], {shape: [4], dtype: f32}, {shape: [4], dtype: f32, range: [0.5, 2]}, {shape: [4], dtype: f32}]
    dtypes: [bf16]
  non_finite: {inputs: [{shape: [2, 5, 4], special: true}, [5], {shape: [5], range: [0.5, 2]}], dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3, 4], [3], {shape: [3], range: [0.5, 2]}, [3], [3]], dtypes: [f32]}
  resnet: {inputs: [[8, 64, 56, 56], [64], {shape: [64], range: [0.5, 2]}, [64], [64]], benchmark: true}

batch_norm:
  far_from_zero:
    inputs: [{shape: [2, 2, 4], range: [39990, 40010]}, {shape: [2], data: [40000]}, {shape: [2], data: [30]}]
    dtypes: [f32]
    backward: false

batch_norm_training:
  far_from_zero: {inputs: [{shape: [2, 3, 5], range: [995, 1005]}, null, null, [3]], dtypes: [f32]}
  one_channel: {inputs: [[3, 1, 4], [1], [1]], options: {momentum: 0.7}, dtypes: [f32], backward: false}

layer_norm:
  last_axis: {inputs: [[2, 4, 11], [11], [11]], aliasing: true}
  image: {inputs: [[2, 4, 3, 2], [4, 3, 2], [4, 3, 2]], options: {axis: 1}, dtypes: [f32]}
  consecutive_far_from_zero: {inputs: [{shape: [1, 4], data: [40000, 40001, 40002, 40003]}], dtypes: [f32], smooth: false}
  f32_parameters: {inputs: [[3, 21], null, {shape: [21], dtype: f32}], options: {epsilon: 0.1}, dtypes: [bf16]}

rms_norm:
  last_axis: {inputs: [[2, 4, 11], [11]], aliasing: true}
  f32_parameters: {inputs: [[3, 21], {shape: [21], dtype: f32}], options: {epsilon: 0.1}, dtypes: [bf16]}

layer_norm rms_norm:
  planes: {inputs: [[2, 10, 2, 3], [2, 3]], options: {axis: -2}, dtypes: [f32, f64]}
  everything: {inputs: [[3, 1, 6]], options: {axis: 0}, dtypes: [f32]}
  whole_packs: {inputs: [[2, 8, 40], [40]], dtypes: [bf16, f32]}
  one_element: {inputs: [[3, 2, 1], [1]], options: {epsilon: 0.1}, dtypes: [f32]}
  far_from_zero: {inputs: [{shape: [2, 3, 9], range: [995, 1005]}, [9]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [2, 3, 5], special: true}, [5]], dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3], [3]], dtypes: [f32]}
  empty_rows: {inputs: [[3, 0]], dtypes: [f32]}
  bert: {inputs: [[8, 128, 768], [768]], benchmark: true}

add_layer_norm add_rms_norm:
  last_axis: {inputs: [[2, 4, 11], [2, 4, 11], [11]], aliasing: true}
  whole_packs: {inputs: [[2, 8, 40], [2, 8, 40], {shape: [40], dtype: f32}], dtypes: [bf16, f16, f32]}
  planes: {inputs: [[2, 10, 2, 3], [2, 10, 2, 3]], options: {axis: -2, epsilon: 0.1}, dtypes: [f32, f64]}
  non_finite: {inputs: [{shape: [2, 3, 5], special: true}, [2, 3, 5], [5]], dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3], [0, 3], [3]], dtypes: [f32]}
  bert: {inputs: [[8, 128, 768], [8, 128, 768], [768]], benchmark: true}

add_layer_norm:
  bias: {inputs: [[3, 16], [3, 16], null, [16]], dtypes: [f32, f16]}

group_norm:
  image: {inputs: [[2, 8, 3, 2], [8], [8]], options: {groups: 2}, aliasing: true}
  groups_across_blocks: {inputs: [[2, 24, 3], [24]], options: {groups: 8, epsilon: 0.1}, dtypes: [f32]}
  whole_packs: {inputs: [[2, 8, 8], [8], [8]], options: {groups: 4}, dtypes: [f16, f32]}
  features: {inputs: [[3, 10], null, [10]], options: {groups: 2}, dtypes: [f32]}
  unet: {inputs: [[2, 320, 32, 32], [320], [320]], options: {groups: 32}, benchmark: true}

instance_norm:
  image: {inputs: [[2, 4, 3, 3], [4], [4]], aliasing: true}
  one_pixel: {inputs: [[2, 3, 1], [3], [3]], options: {epsilon: 0.01}, dtypes: [f32]}
  style: {inputs: [[2, 64, 64, 64], [64], [64]], benchmark: true}

group_norm instance_norm:
  f32_parameters: {inputs: [[1, 19, 2, 3, 2], {shape: [19], dtype: f32}], dtypes: [f16]}
  far_from_zero: {inputs: [{shape: [2, 3, 9], range: [995, 1005]}, [3]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [5, 2, 4], special: true}, [2]], dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3, 4], [3]], dtypes: [f32]}

lrn:
  image: {inputs: [[2, 8, 3, 2]], options: {alpha: 1.5}, aliasing: true}
  even_size: {inputs: [[1, 19, 67]], options: {size: 4, alpha: 0.8, beta: 0.6, k: 2.0}, dtypes: [f32, f64]}
  wider_than_channels: {inputs: [[2, 3, 1, 2, 2]], options: {size: 8, alpha: 2.0}, dtypes: [f32]}
  one_channel: {inputs: [[2, 1, 3]], options: {size: 1, alpha: 1.0, beta: 1.0}, dtypes: [f32]}
  non_finite: {inputs: [{shape: [2, 9, 3], special: true}], options: {size: 2, beta: 0.5}, dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3, 4]], dtypes: [f32]}
  alexnet: {inputs: [[4, 96, 55, 55]], benchmark: true}
