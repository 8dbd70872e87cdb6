resize:
  nearest: {inputs: [[2, 3, 3, 4]], options: {size: [7, 3]}, dtypes: [f32, bf16, f64, u8, i64, bool]}
  nearest_exact: {inputs: [[1, 19, 14]], options: {size: 46, coordinates: half_pixel}, dtypes: [f16, i32]}
  nearest_wide_pixels: {inputs: [[3, 16, 2, 3]], options: {scale: 2}, dtypes: [f16, s8]}
  nearest_volume: {inputs: [[1, 2, 2, 5, 3]], options: {scale: 2, scale_height: 0.6}, dtypes: [f32]}
  nearest_inexact_scale: {inputs: [[1, 1, 40]], options: {scale: 1.1}, dtypes: [f32]}
  nearest_short_of_a_pixel: {inputs: [[1, 1, 480]], options: {size: 224}, dtypes: [f32]}
  nearest_from_one_pixel: {inputs: [[2, 5, 1, 1]], options: {size: [2, 70]}, dtypes: [f32]}
  nearest_ceil:
    inputs: [[1, 2, 4, 4]]
    options: {size: [8, 6], rounding: ceil}
    dtypes: [f32]
    torch: false
  nearest_prefer_floor:
    inputs: [[1, 2, 4, 3]]
    options: {size: [7, 5], coordinates: align_corners, rounding: round_prefer_floor}
    dtypes: [f32]
    torch: false

  linear: {inputs: [[2, 8, 4, 3]], options: {size: [3, 4], mode: linear}, aliasing: true}
  linear_one_axis: {inputs: [[1, 19, 9]], options: {scale: 2.3, mode: linear}, dtypes: [f32, f64]}
  linear_corners:
    inputs: [[1, 3, 4, 5]]
    options: {size: [1, 11], mode: linear, coordinates: align_corners}
    dtypes: [f32]
  linear_volume:
    inputs: [[1, 2, 3, 5, 7]]
    options: {scale_depth: 1.7, scale_height: 1.1, scale_width: 0.5, mode: linear}
    dtypes: [f32]
  linear_size_and_scale:
    inputs: [[1, 2, 6]]
    options: {size: 9, scale: 1.0e-300, mode: linear, coordinates: asymmetric}
    dtypes: [f32]
    torch: false

  cubic: {inputs: [[1, 5, 7, 3]], options: {scale_height: 0.8, scale_width: 2.5, mode: cubic}}
  cubic_corners:
    inputs: [[1, 2, 1, 5]]
    options: {size: [3, 8], mode: cubic, coordinates: align_corners}
    dtypes: [f32]
  cubic_volume:
    inputs: [[1, 2, 3, 4, 5]]
    options: {size: [5, 1, 7], mode: cubic, coordinates: pytorch_half_pixel, cubic_coefficient: -0.5}
    dtypes: [f32]
    torch: false

  linear_antialiased: {inputs: [[1, 3, 11, 14]], options: {size: [4, 17], mode: linear, antialias: true}}
  cubic_antialiased:
    inputs: [[2, 2, 13, 9]]
    options: {scale: 0.4, mode: cubic, cubic_coefficient: -0.5, antialias: true}
    dtypes: [f32, f64]
  antialiased_over_the_edge:
    inputs: [[1, 19, 40]]
    options: {size: 3, mode: linear, antialias: true, exclude_outside: false}
    dtypes: [f32]
    torch: false
  cubic_inside:
    inputs: [[1, 2, 4, 5]]
    options: {size: [7, 3], mode: cubic, exclude_outside: true}
    dtypes: [f32]
    torch: false

  nearest_non_finite: {inputs: [{shape: [1, 2, 3, 3], special: true}], options: {scale: 2}, smooth: false}
  linear_non_finite:
    inputs: [{shape: [1, 2, 3, 3], special: true}]
    options: {size: [3, 6], mode: linear}
    smooth: false
  cubic_non_finite:
    inputs: [{shape: [1, 3, 4, 4], special: true}]
    options: {scale: 2, mode: cubic}
    dtypes: [f32]
    smooth: false
  empty_batch: {inputs: [[0, 2, 4, 4]], options: {scale: 2, mode: linear}}

  yolo: {inputs: [[1, 256, 40, 40]], options: {scale: 2}, benchmark: true}
  unet: {inputs: [[1, 128, 64, 64]], options: {scale: 2, mode: linear}, benchmark: true}
  photograph: {inputs: [[1, 3, 720, 960]], options: {size: 224, mode: linear, antialias: true}, benchmark: true}
