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
