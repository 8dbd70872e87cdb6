cross_entropy nll_loss:
  pixels:
    inputs: [[2, 6, 4, 5], {shape: [2, 4, 5], dtype: i64, range: [-1, 5]}, {shape: [6], range: [0.5, 2]}]
    options: {reduction: none, ignore_index: -1}
    aliasing: true
  batch: {inputs: [[5, 19], {shape: [5], dtype: i64, range: [0, 18]}], dtypes: [f32, bf16, f16, f64]}
  weighted_mean:
    inputs: [[6, 3], {shape: [6], dtype: i64, data: [0, 1, 2]}, {shape: [3], dtype: f32, range: [0.5, 2]}]
    options: {ignore_index: 1}
  narrow_targets: {inputs: [[7, 5], {shape: [7], dtype: i32, data: [4, -100, 0, 2]}, {shape: [5], range: [0.5, 2]}], dtypes: [f32]}
  one_sample: {inputs: [[7], {shape: [], dtype: i64, data: [4]}], options: {reduction: sum}}
  one_class: {inputs: [[3, 1], {shape: [3], dtype: i64, data: [0]}], dtypes: [f32]}
  all_ignored: {inputs: [[2, 3], {shape: [2], dtype: i64, data: [-100]}], dtypes: [f32], smooth: false}
  non_finite:
    inputs:
      - {shape: [6, 2], data: [-.inf, 1, 1, -.inf, .inf, 1, 1, .nan, .nan, 1, 900, 1000]}
      - {shape: [6], dtype: i64, data: [0, 0, 0, 0, -100, 0]}
    options: {reduction: none}
    dtypes: [f32]
    smooth: false
  empty_batch: {inputs: [[0, 3], {shape: [0], dtype: i64}], dtypes: [f32], smooth: false}
  vocabulary: {inputs: [[128, 8192], {shape: [128], dtype: i64, range: [0, 8191]}], benchmark: true}

cross_entropy:
  smoothed:
    inputs: [[4, 11], {shape: [4], dtype: i64, data: [10, -100, 0, 3]}]
    options: {label_smoothing: 0.2, reduction: sum}
  smoothed_with_weights:
    inputs: [[2, 11, 19], {shape: [2, 19], dtype: i64, range: [0, 10]}, {shape: [11], range: [0.5, 2]}]
    options: {label_smoothing: 0.3, ignore_index: 2, reduction: none}
  soft: {inputs: [[5, 19], {shape: [5, 19], range: [0, 0.1]}], dtypes: [f32, bf16, f16, f64]}
  soft_pixels:
    inputs: [[2, 6, 4, 5], {shape: [2, 6, 4, 5], dtype: f32, range: [0, 0.3]}, {shape: [6], range: [0.5, 2]}]
    options: {label_smoothing: 0.2, reduction: none}
    aliasing: true
  soft_sample: {inputs: [[35], {shape: [35], dtype: f32, range: [0, 0.1]}], options: {reduction: sum}, dtypes: [bf16]}
  soft_non_finite:
    inputs:
      - {shape: [6, 2], data: [-.inf, 1, 1, -.inf, .inf, 1, 1, .nan, -.inf, -.inf, 900, 1000]}
      - {shape: [6, 2], data: [0, 1]}
    options: {reduction: none}
    dtypes: [f32]
    smooth: false
  soft_empty: {inputs: [[0, 3], [0, 3]], dtypes: [f32], smooth: false}
  soft_vocabulary: {inputs: [[128, 8192], {shape: [128, 8192], range: [0, 0.0002]}], benchmark: true}

ctc_loss:
  padded:
    inputs:
      - {shape: [7, 4, 5], range: [-3, -0.5]}
      - {shape: [4, 3], dtype: i64, range: [1, 4]}
      - {shape: [4], dtype: i64, data: [7, 5, 6, 2]}
      - {shape: [4], dtype: i64, data: [3, 2, 0, 1]}
    options: {reduction: none}
    aliasing: true
  whole: {inputs: [{shape: [9, 2, 19], range: [-4, -2]}, {shape: [2, 4], dtype: i32, range: [1, 18]}], dtypes: [f32, f64]}
  repeats:
    inputs: [{shape: [6, 1, 3], range: [-2, -0.5]}, {shape: [1, 3], dtype: i64, data: [1, 1, 0]}]
    options: {blank: 2, reduction: sum}
    dtypes: [f32]
  too_short:
    inputs: [{shape: [3, 2, 3], range: [-2, -0.5]}, {shape: [2, 3], dtype: i64, data: [1, 1, 2, 1, 2, 1]}]
    options: {zero_infinity: true}
    dtypes: [f32]
  speech: {inputs: [{shape: [200, 16, 32], range: [-5, -2]}, {shape: [16, 50], dtype: i64, range: [1, 31]}], benchmark: true}

mse_loss:
  each: {inputs: [[2, 8, 3, 5], [2, 8, 3, 5]], options: {reduction: none}, aliasing: true}
  mean: {inputs: [[3, 19], [3, 19]], dtypes: [f32, bf16, f16, f64]}
  sum: {inputs: [[1, 5, 211], [1, 5, 211]], options: {reduction: sum}, dtypes: [f32, bf16]}
  scalar: {inputs: [[], []], dtypes: [f32]}
  non_finite: {inputs: [{shape: [3, 5], special: true}, [3, 5]], options: {reduction: none}, dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3], [0, 3]], dtypes: [f32], smooth: false}
  large: {inputs: [[1024, 1024], [1024, 1024]], benchmark: true}
