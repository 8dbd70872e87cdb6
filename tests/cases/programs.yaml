# Elementwise programs, by themselves and as epilogues.
elementwise:
  select:
    operands: [[2, 4, 5], [5]]
    epilogue: [[greater, x0, 0], [mul, x0, x1], [exp, x0], [sub, s2, 1], [where, s0, s1, s3]]
    results: [s4, s1]
    dtypes: [f32, bf16, f64]
    aliasing: true
  to_half:
    operands: [{shape: [3, 304], special: true}, []]
    epilogue: [[greater, x0, 0], [mul, x0, x1], [exp, x0], [sub, s2, 1], [where, s0, s1, s3], [cast, s4, {dtype: bf16}]]
    dtypes: [f32, f16]
  rounds_on_the_way:
    operands: [[2, 264], [264]]
    epilogue: [[mul, x0, x1], [cast, s0, {dtype: f16}], [cast, s1, {dtype: f32}], [sub, s2, s0], [mul, s3, 4096]]
    dtypes: [f32]
  narrow_integers_wrap:
    operands: [[2, 19], [19]]
    epilogue: [[mul, x0, x1], [div, s0, 3], [add, s1, 100], [less, s2, x0], [maximum, s2, x1], [cast, s2, {dtype: f32}]]
    results: [s3, s4, s5, s0]
    dtypes: [s8, u8, i32, i64]
  large_integers_beside_floats:
    operands: [{shape: [9], dtype: i64, data: [3037000499, -2147483647, 94906267]}, [9]]
    epilogue: [[mul, x0, x0], [bitwise_and, s0, 255], [greater, x1, 0], [where, s2, s0, s1], [cast, s1, {dtype: f64}]]
    results: [s3, s4]
    dtypes: [f32]
  bools:
    operands: [{shape: [2, 16], dtype: bool}, {shape: [16], dtype: bool}, [2, 16], {shape: [2, 1], dtype: i32}]
    epilogue:
      [[add, x0, x1], [equal, s0, x1], [bitwise_not, s1], [less, x3, 0], [bitwise_xor, s2, s3], [where, s4, x2, -1],
       [where, x0, x3, 7], [cast, s0, {dtype: u8}]]
    results: [s5, s6, s7, s0]
    dtypes: [f32, f64]
  options:
    operands: [[2, 24]]
    epilogue:
      [[leaky_relu, x0, {slope: 0.25}], [elu, s0, {alpha: 2, input_scale: 0.5}], [clamp, s1, {min: -0.5, max: 1}],
       [softplus, s2, {beta: 3}], [gelu, s3, {approximate: tanh}], [add_n, s4, s0, s1, x0]]
  gradients:
    operands: [[2, 24], [2, 24], {shape: [2, 24], range: [0.5, 2]}]
    epilogue:
      [[silu_backward, x0, x1], [div_backward, s0, x1, x2], [div_backward, s0, x1, x2, {output: 1}],
       [add_backward, x0], [sub_backward, s1, {output: 1}]]
    results: [s2, s3, s4]
  operands_as_results:
    operands: [[2, 4, 3], [2, 4, 3]]
    epilogue: [[add, x0, x1], [cast, x1, {dtype: f64}], [cast, 2.5, {dtype: i32}]]
    results: [x1, s0, x0, s1, s2, s0]
    dtypes: [f32]
    aliasing: true
  most_operands:
    operands: [[16], [16], [16], [16], [16], [16], [16], [16], [16], [16], [16], [16], [16], [2, 1], []]
    epilogue: [[add_n, x0, x1, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14]]
    dtypes: [f32, i32]
  empty: {operands: [[0, 3], [3]], epilogue: [[add, x0, x1]], dtypes: [f32]}
  large_select:
    operands: [[1, 256, 56, 56], []]
    epilogue: [[greater, x0, 0], [mul, x0, x1], [exp, x0], [sub, s2, 1], [where, s0, s1, s3], [cast, s4, {dtype: bf16}]]
    dtypes: [f32]
    benchmark: true

clamp:
  bounds_of_the_run: {inputs: [[2, 24]], options: {min: -1, max: 0.5}, epilogue: [[leaky_relu, head, {slope: 0.5}], exp]}

linear:
  quick_gelu: {inputs: [[2, 7, 16], [70, 16], [70]], epilogue: [[mul, head, 1.702], [sigmoid, s0], [mul, head, s1]]}
  residual_read_twice:
    inputs: [[8, 8], [8, 8]]
    operands: [[8, 8]]
    epilogue: [[add, head, x0], relu, [mul, s1, x0]]
    dtypes: [f32, bf16]
    aliasing: true
  masked:
    inputs: [[2, 5, 8], [9, 8]]
    operands: [{shape: [2, 5, 1], dtype: bool}, {shape: [5, 9], dtype: i32}]
    epilogue: [[cast, x1, {dtype: f32}], [cast, head, {dtype: f64}], [cast, s1, {dtype: f32}], [where, x0, s2, s0]]
    dtypes: [f32]
  any_bounds:
    inputs: [{shape: [8, 34], special: true}, [16, 34]]
    operands: [[8, 16], [16]]
    epilogue: [[div, head, x1], [add, s0, x0], [clamp, s1, {max: 0.3}]]
  ignores_its_result: {inputs: [[4, 4], [4, 4]], operands: [[4]], epilogue: [[neg, x0]], dtypes: [f32]}

conv:
  squeeze_and_excite:
    inputs: [[2, 16, 7, 5], [16, 16, 3, 3], [16]]
    options: {padding: 1}
    operands: [[2, 16, 1, 1], [7, 1]]
    epilogue: [[clamp, head, {min: -1, max: 9}], [mul, s0, x0], [sub, x1, s1], [leaky_relu, s2]]
  depthwise_program:
    inputs: [[2, 20, 4, 9], [20, 1, 3, 3]]
    options: {groups: 20, padding: 1}
    operands: [[2, 1, 4, 9]]
    epilogue: [[maximum, head, x0], [mul, s0, s0]]
    dtypes: [f32]

layer_norm rms_norm:
  modulated:
    inputs: [[2, 4, 11], [11]]
    operands: [[2, 1, 11], [2, 4, 11]]
    epilogue: [[add, x0, 1], [mul, head, s0], [add, s1, x1], gelu]
    aliasing: true
  long_rows: {inputs: [[2, 4200]], epilogue: [mul: [2, 1], add: [4200]], dtypes: [f32]}
  residual: {inputs: [[2, 4, 16], [16]], epilogue: [add: [2, 4, 16], gelu], aliasing: true}
  residual_and_more: {inputs: [[2, 4, 5]], epilogue: [add: [2, 4, 5], relu6, mul: [5]], dtypes: [f32, f16]}

add_layer_norm add_rms_norm:
  both_residuals: {inputs: [[2, 4, 8], [2, 4, 8], [8]], epilogue: [add: [2, 4, 8], silu], dtypes: [f32, bf16], aliasing: true}

batch_norm batch_norm_training:
  residual:
    inputs: [[2, 20, 3, 2], [20], {shape: [20], range: [0.5, 2]}, [20], [20]]
    epilogue: [add: [2, 20, 3, 2], relu]
  residual_in_packs:
    inputs: [[2, 8, 2, 4], [8], {shape: [8], range: [0.5, 2]}, [8], [8]]
    epilogue: [add: [2, 8, 2, 4], hardswish]
    dtypes: [bf16, f32]
    aliasing: true
  non_finite_residual:
    inputs: [[2, 3, 8], [3], {shape: [3], range: [0.5, 2]}]
    operands: [{shape: [2, 3, 8], special: true}]
    epilogue: [[add, head, x0], relu]
    dtypes: [f32]

group_norm:
  activation: {inputs: [[2, 8, 3, 5], [8], [8]], options: {groups: 2}, epilogue: [add: [2, 8, 1, 1], silu]}
  residual: {inputs: [[2, 8, 2, 4], [8], [8]], options: {groups: 2}, epilogue: [add: [2, 8, 2, 4], silu]}

instance_norm:
  activation: {inputs: [[2, 3, 7]], epilogue: [[leaky_relu, head, {slope: 0.2}]], dtypes: [f32, f64]}
