# All of these share one way through layouts, dtypes and broadcasting, which add and mul try in full.
add mul:
  image: {inputs: [[2, 8, 2, 2], [2, 8, 2, 2]], dtypes: [f32], aliasing: true}
  tails: {inputs: [[2, 19, 3], [2, 19, 3]], dtypes: [f32, bf16, f16, f64, s8, u8, i32, i64, bool]}
  channels: {inputs: [[2, 6, 2, 2], [6, 1, 1]], dtypes: [f32, bf16], aliasing: true}
  both_broadcast: {inputs: [[4, 1, 3], [6, 1]]}
  scalar: {inputs: [[], [2, 300]], dtypes: [f16]}
  more_axes: {inputs: [[3], [1, 1, 3]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [21], special: true}, {shape: [21], special: true}], dtypes: [f32], smooth: false}
  empty: {inputs: [[0, 3], [3]], dtypes: [f32]}
  large: &large {inputs: [[1, 256, 56, 56], [1, 256, 56, 56]], benchmark: true}
  large_channels: &large_channels {inputs: [[1, 256, 56, 56], [256, 1, 1]], benchmark: true}

sub:
  chain: {inputs: [[2, 8, 2], [8, 1]], epilogue: [mul: [2, 8, 2], silu, add: [2]], dtypes: [f32], aliasing: true}
  chain_of_packs: {inputs: [[3, 304], [304]], epilogue: [mul: [3, 1], add: [3, 304], relu6]}
  longest_chain: {inputs: [[2, 16], [16]], epilogue: [mul: [16], add: [2, 1], mul: [], add: [2, 16]], dtypes: [f32, f64]}

gelu:
  chain: {inputs: [{shape: [2, 24], special: true}], epilogue: [mul: [24], hardsigmoid, sigmoid, gelu_tanh]}

sub div fmod remainder atan2 minimum maximum prelu:
  small: {inputs: [[1, 2, 5], [2, 1]], dtypes: [f32], aliasing: true}
  edges: &edges
    inputs:
      - {shape: [7, 7], data: [.nan, .inf, -.inf, 0, -1, 2, 0.75]}
      - {shape: [7, 1], data: [.nan, .inf, -.inf, 0, -1, 2, 0.75]}
    dtypes: [bf16, f64]
    smooth: false
  large: *large_channels

pow:
  small: {inputs: [{shape: [1, 2, 5], range: [0.25, 2]}, [2, 1]], dtypes: [f32], aliasing: true}
  edges: *edges
  integers: {inputs: [{shape: [19], range: [-3, 3]}, {shape: [19], range: [-3, 9]}], dtypes: [s8, i64]}
  large: {inputs: [{shape: [1, 256, 56, 56], range: [0, 4]}, [256, 1, 1]], benchmark: true}
  large_square: {inputs: [[1, 256, 56, 56], {shape: [], data: [2]}], benchmark: true, backward: false}

sub div fmod remainder minimum maximum:
  integers: {inputs: [[19], {shape: [19], data: [7, -3, 1, -1, 50]}], dtypes: [i32, s8, u8, i64]}

equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor:
  small: {inputs: [[1, 2, 5], [2, 1]], dtypes: [bool], aliasing: true}
  edges: *edges
  large: *large

bitwise_and bitwise_or bitwise_xor:
  small: {inputs: [[1, 2, 5], [2, 1]], dtypes: [i32], aliasing: true}
  dtypes: {inputs: [[19], [19]], dtypes: [bool, s8, u8, i64]}
  large: {inputs: [[1, 256, 56, 56], [1, 256, 56, 56]], dtypes: [i32], benchmark: true}

where:
  small: {inputs: [{shape: [1, 2, 5], dtype: bool}, [1, 2, 5], [2, 1]], dtypes: [f32], aliasing: true}
  wide_condition: {inputs: [{shape: [3, 11], dtype: bool}, [], [11]], dtypes: [bf16, f64, i64, bool]}
  non_finite:
    inputs: [{shape: [6], dtype: bool, data: [0, 1]}, {shape: [6], data: [.nan, 1, .inf]}, {shape: [], data: [-.inf]}]
    dtypes: [f16]
    smooth: false
  large: {inputs: [{shape: [1, 256, 56, 56], dtype: bool}, [1, 256, 56, 56], [1, 256, 56, 56]], benchmark: true}

add_n:
  five: {inputs: [[1, 2, 5], [1, 2, 5], [5], [1, 2, 5], [1, 2, 5]], dtypes: [f32], aliasing: true}
  one: {inputs: [[2, 3]], dtypes: [f32, i32]}
  three: {inputs: [[19], [3, 1], []], dtypes: [f16, f64]}
  ten: {inputs: [[9], [9], [9], [9], [9], [9], [9], [9], [9], [2, 9]], dtypes: [bf16, f32, s8, bool]}
  empty: {inputs: [[0, 3], [3]], dtypes: [f32]}
  large: {inputs: [[1, 256, 56, 56], [1, 256, 56, 56], [1, 256, 56, 56], [1, 256, 56, 56]], benchmark: true}

cast:
  to_half: {inputs: [[1, 2, 5]], options: {dtype: bf16}, dtypes: [f32, i32], aliasing: true}
  to_integer: {inputs: [{shape: [19], range: [-100, 100]}], options: {dtype: s8}, dtypes: [f16, f64, i64]}
  to_bool: {inputs: [{shape: [4], data: [0, 0.25, .nan, -1]}], options: {dtype: bool}, dtypes: [f32]}
  large: {inputs: [[1, 256, 56, 56]], options: {dtype: bf16}, dtypes: [f32], benchmark: true}
