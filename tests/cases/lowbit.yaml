# The inputs are x, the codes, the scales, the zero points and the bias.
lowbit_linear:
  square:
    inputs: [[4, 32], {shape: [32, 16], dtype: u8, range: &all [0, 255]}, {shape: [32, 1], range: &scale [-0.1, 0.1]}, null, [32]]
    dtypes: [f32, bf16]
    aliasing: true
  one_row: {inputs: [[96], &four {shape: [37, 48], dtype: u8, range: *all}, &three {shape: [37, 3], range: *scale}]}
  many_rows: {inputs: [[2, 7, 96], *four, *three, &points {shape: [37, 3], dtype: u8, range: [0, 15]}, {shape: [37], dtype: f32}]}
  int8: {inputs: [[11, 96], *four, *three], options: {int8_activations: true}}
  int8_zero_points: {inputs: [[3, 96], *four, {shape: [37, 3], dtype: f16, range: *scale}, *points], options: {int8_activations: true}, dtypes: [f32]}
  real_zero_points: {inputs: [[2, 96], *four, *three, {shape: [37, 3], range: [6, 10]}], options: {int8_activations: true}}
  odd_depth: {inputs: [[5, 37], &odd {shape: [3, 19], dtype: u8, range: *all}, {shape: [3, 3], range: *scale}], options: {group_size: 16}, dtypes: [f32]}
  odd_depth_int8: {inputs: [[5, 37], *odd, {shape: [3, 2], range: *scale}], options: {int8_activations: true}, dtypes: [f32]}
  padded_rows: {inputs: [[2, 70], *four, *three], dtypes: [f32]}
  long_groups:
    inputs: [[2, 300], {shape: [5, 150], dtype: u8, range: *all}, {shape: [5, 2], range: *scale}]
    options: {group_size: 256, int8_activations: true}
    dtypes: [f32]
  eight_bits: {inputs: [[7, 48], *four, *three], options: {bits: 8, group_size: 16}, dtypes: [f32, f16]}
  eight_bits_int8:
    inputs: [[7, 48], *four, *three, {shape: [37, 3], dtype: u8, range: *all}]
    options: {bits: 8, group_size: 16, int8_activations: true}
    dtypes: [f32]
  signed_by_channel: {inputs: [[3, 150], &signed {shape: [9, 150], dtype: s8, range: [-128, 127]}, &one {shape: [9, 1], range: *scale}], options: {bits: 8, group_size: 0}}
  signed_int8: {inputs: [[3, 150], *signed, *one, {shape: [9, 1], dtype: s8}], options: {bits: 8, group_size: 0, int8_activations: true}, dtypes: [f32]}
  largest_sums:
    inputs: [{shape: [2, 128], data: [-1]}, {shape: [2, 64], dtype: u8, data: [255]}, {shape: [2, 1], data: [1]}]
    options: {group_size: 128, int8_activations: true}
    dtypes: [f32]
  largest_sums_of_eight_bits:
    inputs: [{shape: [2, 128], data: [-1]}, {shape: [2, 128], dtype: u8, data: [0, 0, 255, 255]}, {shape: [2, 1], data: [1]}]
    options: {bits: 8, group_size: 128, int8_activations: true}
    dtypes: [f32]
  zero_input: {inputs: [{shape: [2, 96], data: [0]}, *four, *three], options: {int8_activations: true}, dtypes: [f32]}
  non_finite: {inputs: [{shape: [8, 96], special: true}, *four, *three], dtypes: [f32]}
  non_finite_int8: {inputs: [{shape: [8, 96], special: true}, *four, *three], options: {int8_activations: true}, dtypes: [f32]}
  several_blocks:
    inputs: [[100, 16], {shape: [70, 8], dtype: u8, range: *all}, {shape: [70, 1], range: *scale}]
    epilogue: [add: [100, 70]]
    dtypes: [f32]
  gate: {inputs: [[2, 3, 96], *four, *three], options: {int8_activations: true}, epilogue: [silu, mul: [2, 3, 37]]}
  no_depth: {inputs: [[2, 0], {shape: [3, 0], dtype: u8}, [3, 0], null, [3]], dtypes: [f32]}
  no_rows: {inputs: [[0, 96], *four, *three], dtypes: [f32]}
  decoding: {inputs: [[1, 2048], &large {shape: [8192, 1024], dtype: u8}, &many [8192, 64]], options: {int8_activations: true}, dtypes: [f32], benchmark: true}
  prefill: {inputs: [[128, 2048], *large, *many], options: {int8_activations: true}, dtypes: [f32], benchmark: true}
  prefill_in_f32: {inputs: [[128, 2048], *large, *many], dtypes: [f32], benchmark: true}

lowbit_embedding:
  rows: {inputs: [{shape: [4, 8], dtype: u8, range: *all}, {shape: [4], dtype: i64, range: [-4, 3]}, [4, 1]], aliasing: true}
  zero_points: {inputs: [*four, {shape: [2, 3], dtype: i32, range: [0, 36]}, *three, *points]}
  short_last_group: {inputs: [*odd, {shape: [], dtype: i64, data: [2]}, [3, 3], [3, 3]], options: {group_size: 16}, dtypes: [f32]}
  signed: {inputs: [*signed, {shape: [3], dtype: i64, range: [0, 8]}, *one], options: {bits: 8, group_size: 0}, dtypes: [f32]}
  no_indices: {inputs: [*four, {shape: [0], dtype: i64}, *three], dtypes: [f32]}
  prompt: {inputs: [*large, {shape: [512], dtype: i64, range: [0, 8191]}, *many], dtypes: [f32], benchmark: true}

lowbit_quantize:
  symmetric: {inputs: [[4, 32]], aliasing: true}
  asymmetric: {inputs: [[3, 37]], options: {group_size: 16, symmetric: false}}
  positive: {inputs: [{shape: [2, 40], range: [1, 3]}], options: {bits: 8, symmetric: false}, dtypes: [f32]}
  by_channel: {inputs: [[5, 45]], options: {bits: 8, group_size: 0}, dtypes: [f32, bf16]}
  zeros: {inputs: [{shape: [2, 5], data: [0]}], options: {symmetric: false}, dtypes: [f32]}
  non_finite: {inputs: [{shape: [5, 32], special: true}], options: {group_size: 16}, dtypes: [f32]}
  no_rows: {inputs: [[0, 32]], dtypes: [f32]}
  layer: {inputs: [[2048, 2048]], dtypes: [f32], benchmark: true}
