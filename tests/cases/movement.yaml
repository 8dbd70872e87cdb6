copy:
  image: {inputs: [[2, 8, 3, 3]], aliasing: true}
  tails: {inputs: [[2, 19, 21]], dtypes: &all [f32, bf16, f16, f64, s8, u8, i32, i64, bool]}
  to_f32: {inputs: [[2, 6, 3]], options: {dtype: f32}, dtypes: *all}
  to_bf16: {inputs: [{shape: [2, 6, 3], special: true}], options: {dtype: bf16}, dtypes: *all}
  to_f16: {inputs: [{shape: [2, 6, 3], special: true}], options: {dtype: f16}, dtypes: *all}
  to_f64: {inputs: [[2, 6, 3]], options: {dtype: f64}, dtypes: *all}
  to_s8: {inputs: [[2, 6, 3]], options: {dtype: s8}, dtypes: *all}
  to_u8: {inputs: [{shape: [2, 6, 3], range: [0, 100]}], options: {dtype: u8}, dtypes: *all}
  to_i32: {inputs: [[2, 6, 3]], options: {dtype: i32}, dtypes: *all}
  to_i64: {inputs: [[2, 6, 3]], options: {dtype: i64}, dtypes: *all}
  to_bool: {inputs: [{shape: [2, 6], data: [0, 1, 0.5, .nan, -0.0]}], options: {dtype: bool}, dtypes: *all}
  saturating:
    inputs: [{shape: [7], data: [1.0e+30, -1.0e+30, .nan, .inf, -.inf, 2147483648, -3.7]}]
    options: {dtype: i32}
    torch: false
  scalar: {inputs: [[]]}
  empty: {inputs: [[0]]}
  large: {inputs: [[1, 256, 56, 56]], benchmark: true}

concat:
  channels: {inputs: [[2, 3, 2, 2], [2, 5, 2, 2]], options: {axis: 1}, aliasing: true}
  blocks_and_a_tail: {inputs: [[1, 32, 2, 2], [1, 1, 2, 2], [1, 19, 2, 2]], options: {axis: 1}}
  first_axis: {inputs: [[1, 4, 3], [3, 4, 3]], dtypes: *all}
  last_axis: {inputs: [[2, 4, 3], [2, 4, 1], [2, 4, 9]], options: {axis: -1}}
  alone: {inputs: [[2, 4]]}
  with_an_empty_one: {inputs: [[1], [0], [2]]}
  densenet: {inputs: [[1, 224, 56, 56], [1, 32, 56, 56]], options: {axis: 1}, benchmark: true}

split:
  channels: {inputs: [[2, 8, 2, 2]], options: {sizes: [2, 6], axis: 1}, dtypes: [f32], aliasing: true}
  across_blocks: {inputs: [[1, 21, 2]], options: {sizes: [1, 0, 17, 3], axis: 1}, dtypes: [bf16]}
  repeated_size: {inputs: [[2, 5]], options: {sizes: 3, axis: -1}, dtypes: *all}
  many_pieces: {inputs: [[10, 2]], dtypes: [f32]}
  empty: {inputs: [[0, 3]], options: {sizes: 2}, dtypes: [f32]}
  heads: {inputs: [[8, 128, 2304]], options: {sizes: 768, axis: -1}, benchmark: true}

pad:
  image: {inputs: [[1, 4, 2, 3]], options: {before: [1, 2], after: [0, 1], value: 1.5}, dtypes: [f32, f16], aliasing: true}
  channels: {inputs: [[1, 9, 2]], options: {before: [3, 0], after: [2, 1], value: 7}, dtypes: *all}
  cropped: {inputs: [[3, 10, 4]], options: {before: [-1, -1, 2], after: [1, 0, -3], value: -.inf}, dtypes: [f32], smooth: false}
  cropped_away: {inputs: [[2, 3]], options: {before: -3, after: 2}, dtypes: [f32]}
  from_nothing: {inputs: [[2, 0]], options: {before: 1, after: 2}, dtypes: [f32]}
  large_integer: {inputs: [[2]], options: {after: 1, integer: 9007199254740993}, dtypes: [i64]}
  reflect: {inputs: [[1, 3, 3, 4]], options: {before: [2, 1], after: [2, 3], mode: reflect}, dtypes: [f32, bf16, i64]}
  replicate: {inputs: [[2, 1, 3]], options: {before: [2, 4], after: [1, 2], mode: replicate}, dtypes: [f32, f16, u8]}
  circular: {inputs: [[2, 10, 3]], options: {before: [3, 3], after: [10, 1], mode: circular}, dtypes: [f32, bf16]}
  wide_pixels: {inputs: [[3, 16, 3, 2]], options: {before: [1, 1], after: [2, 0], mode: reflect}, dtypes: [bf16, f32, f64]}
  reflected_channels: {inputs: [{shape: [2, 10], special: true}], options: {before: 9, after: 2, mode: reflect}, dtypes: [f32], smooth: false}
  nothing: {inputs: [[]], dtypes: [f32]}
  zeros: {inputs: [[8, 64, 56, 56]], options: {before: [1, 1], after: [1, 1]}, benchmark: true}
  reflection: {inputs: [[8, 64, 56, 56]], options: {before: [3, 3], after: [3, 3], mode: reflect}, benchmark: true}

fill:
  image: {options: {shape: [2, 6, 3], value: 2.7}, dtypes: *all, aliasing: true}
  not_a_number: {options: {shape: [3], value: .nan}}
  large_integer: {options: {shape: [2], integer: -9007199254740993}, dtypes: [i64, f64]}
  scalar: {options: {value: -1}}
  empty: {options: {shape: [2, 0]}}
  large: {options: {shape: [1024, 1024], value: 1}, benchmark: true}

range:
  counting: {options: {stop: 6}, dtypes: [f32, bf16, f16, f64, s8, u8, i32, i64], aliasing: true}
  downwards: {options: {start: 900, stop: -3, step: -3}, dtypes: [i32, f32]}
  fractions: {options: {start: -1, stop: 1.05, step: 0.1}}
  long: {options: {start: -5, stop: 1100}, dtypes: [i32]}
  large_integers: {options: {integers: [9007199254740993, 9007199254741000, 3]}, dtypes: [i64]}
  empty: {options: {start: 2, stop: 2}, dtypes: [i64, f32]}
  large: {options: {stop: 1048576}, dtypes: [i64], benchmark: true}
