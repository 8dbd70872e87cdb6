# All of these share one way through layouts and dtypes, which relu tries in full.
relu:
  image: {inputs: [[2, 8, 3, 3]], aliasing: true}
  tails: {inputs: [[3, 19, 5]], dtypes: [f32, bf16, f16, f64, s8, u8, i32, i64]}
  scalar: {inputs: [[]]}
  rank_8: {inputs: [[2, 2, 1, 2, 1, 2, 3, 2]]}
  non_finite: {inputs: [{shape: [21], special: true}], smooth: false}
  empty: {inputs: [[2, 0, 3]]}
  large: &large {inputs: [[1, 256, 56, 56]], benchmark: true}

leaky_relu elu gelu softplus sigmoid silu hardsigmoid hardswish mish exp exp2 expm1 erf sin cos sinh cosh tanh asinh atan reciprocal neg abs sign floor ceil round trunc:
  small: {inputs: [{shape: [1, 2, 5], range: [-4, 4]}], dtypes: [f32], aliasing: true}
  edges: &edges
    inputs: [{shape: [7], data: [.nan, .inf, -.inf, 0, -1, 3, -3]}]
    dtypes: [bf16, f16, f64]
    smooth: false
  large: *large

log log2 log10 log1p sqrt rsqrt:
  small: {inputs: [{shape: [1, 2, 5], range: [0.1, 4]}], dtypes: [f32], aliasing: true}
  edges: *edges
  large: {inputs: [{shape: [1, 256, 56, 56], range: [0.1, 4]}], benchmark: true}

tan atanh asin acos:
  small: {inputs: [{shape: [1, 2, 5], range: [-0.9, 0.9]}], dtypes: [f32], aliasing: true}
  edges: *edges
  large: {inputs: [{shape: [1, 256, 56, 56], range: [-0.9, 0.9]}], benchmark: true}

acosh:
  small: {inputs: [{shape: [1, 2, 5], range: [1.1, 4]}], dtypes: [f32], aliasing: true}
  edges: *edges
  large: {inputs: [{shape: [1, 256, 56, 56], range: [1.1, 4]}], benchmark: true}

sinh cosh:
  near_overflow: {inputs: [{shape: [4], data: [89, -89, 88, 1]}], dtypes: [f32], smooth: false}

neg abs sign floor ceil round trunc:
  integers: {inputs: [{shape: [5], data: [-128, -3, 0, 5, 127]}], dtypes: [s8, u8, i64]}

round:
  ties: {inputs: [{shape: [6], data: [-2.5, -0.5, 0.5, 1.5, 2.5, 8388607.5]}], dtypes: [f32, f64]}

leaky_relu:
  steep: {inputs: [[11]], options: {slope: -1.5}}

elu:
  scaled: {inputs: [[11]], options: {alpha: 1.5, scale: 1.25, input_scale: 0.75}}

gelu:
  tanh: {inputs: [[2, 19]], options: {approximate: tanh}}
  tanh_edges:
    inputs: [{shape: [5], data: [.nan, .inf, -.inf, 0, -50]}]
    options: {approximate: tanh}
    smooth: false
  large_tanh: {inputs: [[1, 256, 56, 56]], options: {approximate: tanh}, benchmark: true}

softplus:
  threshold: {inputs: [[19]], options: {beta: 3, threshold: 2}}

clamp:
  small: {inputs: [[1, 2, 5]], options: {min: -1, max: 0.5}, aliasing: true}
  only_min: {inputs: [{shape: [5], data: [.nan, .inf, -.inf, 0, 3]}], options: {min: 0}, smooth: false}
  only_max: {inputs: [{shape: [5], data: [.nan, .inf, -.inf, 0, -3]}], options: {max: 0}, smooth: false}
  crossed: {inputs: [[9]], options: {min: 1, max: -1}, dtypes: [f32, f64]}
  integers: {inputs: [[19]], options: {min: 3, max: 60}, dtypes: [i32, s8, u8, i64]}
  large: {inputs: [[1, 256, 56, 56]], options: {min: 0, max: 6}, benchmark: true}

is_nan is_inf logical_not:
  small:
    inputs: [{shape: [1, 2, 5], data: [.nan, .inf, -.inf, 0, -0.0, 0.5, 3]}]
    dtypes: [f32, f16]
    aliasing: true
  integers: {inputs: [{shape: [9], range: [0, 1]}], dtypes: [bool, i64]}
  large: *large

bitwise_not:
  small: {inputs: [[1, 2, 5]], dtypes: [i32], aliasing: true}
  narrow: {inputs: [[9]], dtypes: [u8, s8, i64]}
  bool: {inputs: [[9]], dtypes: [bool]}
  large: {inputs: [[1, 256, 56, 56]], dtypes: [i32], benchmark: true}
