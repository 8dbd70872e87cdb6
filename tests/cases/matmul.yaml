matmul:
  square: {inputs: [[8, 8], [8, 8]], aliasing: true}
  tails: {inputs: [[5, 19], [19, 7]], dtypes: [f32, bf16, f16, f64]}
  batched: {inputs: [[2, 4, 3, 5], [2, 4, 5, 6]]}
  broadcast: {inputs: [[2, 1, 3, 5], [4, 5, 2]]}
  stack_times_matrix: {inputs: [[2, 4, 5], [5, 6]]}
  matrix_times_stack: {inputs: [[4, 5], [2, 5, 6]]}
  matrix_times_narrow_stack: {inputs: [[6, 7], [2, 3, 7, 2]], dtypes: [f32]}
  vector_on_the_left: {inputs: [[5], [2, 5, 4]]}
  vector_on_the_right: {inputs: [[2, 4, 5], [5]]}
  dot: {inputs: [[33], [33]]}
  outer: {inputs: [[4, 1], [1, 6]]}
  long: {inputs: [[2, 700], [700, 3]]}
  long_tiles: {inputs: [[4, 530], [530, 5]], dtypes: [f32]}
  several_tiles: {inputs: [[66, 17], [17, 65]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [6, 4], special: true}, [4, 5]], smooth: false}
  empty_sum: {inputs: [[3, 0], [0, 4]]}
  empty_result: {inputs: [[0, 3], [3, 4]]}
  long_rows_by_a_vector: {inputs: [[3, 139], [139]], dtypes: [f16, f64]}
  dot_in_chunks: {inputs: [[8200], [8200]], dtypes: [f32, bf16], backward: false}
  integers: {inputs: [[2, 5, 19], [19, 37]], dtypes: [i64, i32, s8, u8]}
  integer_dot: {inputs: [[70], [70]], dtypes: [i32]}
  residual: {inputs: [[2, 4, 5], [5, 4]], epilogue: [add: [2, 4, 4], mul: [4], relu]}
  scaled_vector: {inputs: [[4, 4], [4]], epilogue: [mul: [4]]}
  scaled_rows: {inputs: [[2, 4, 3], [3]], epilogue: [mul: [4]]}
  # The strided GEMM's methods, at sizes that reach their edges with any width of vector.
  packed_in_passes: {inputs: [[67, 401], [401, 13]], dtypes: [f32]}
  packed_left: {inputs: [[3, 71], [71, 139]], dtypes: [f32]}
  in_place_one_row: {inputs: [[1, 9], [9, 107]], dtypes: [f32]}
  sweeps: {inputs: [[1, 11], [11, 515]], epilogue: [add: [515], relu], dtypes: [f32]}
  in_place_whole_vectors: {inputs: [[8, 5], [5, 112]], dtypes: [f32]}
  dots_with_copied_columns: {inputs: [[52, 99], [99, 3]], epilogue: [add: [52, 1], relu], dtypes: [f32]}
  shared_panels: {inputs: [[2, 1, 66, 3], [3, 3, 9]], dtypes: [f32]}
  steps_on_a_stack: {inputs: [[3, 1, 50, 4], [2, 4, 5]], epilogue: [add: [2, 1, 5], mul: [3, 1, 50, 1], tanh]}
  steps_on_a_dot: {inputs: [[70], [70]], epilogue: [tanh], dtypes: [f32]}
  steps_on_a_stack_of_dots: {inputs: [[3, 2, 1, 40], [2, 40, 1]], epilogue: [add: [3, 1, 1, 1], mul: [2, 1, 1]], dtypes: [f32]}
  square_512: {inputs: [[512, 512], [512, 512]], benchmark: true}

linear:
  square: {inputs: [[8, 8], [8, 8], [8]], aliasing: true}
  tokens: {inputs: [[2, 6, 19], [7, 19], [7]], dtypes: [f32, bf16, f16, f64]}
  wide: {inputs: [[3, 70], [100, 70]]}
  vector: {inputs: [[5], [3, 5], [3]]}
  one_token: {inputs: [[1, 131], [4, 131], [4]], epilogue: [add: [4], relu], dtypes: [f16, f64]}
  one_feature: {inputs: [[4, 5], [1, 5], [1]]}
  f32_bias: {inputs: [[4, 5], [6, 5], {shape: [6], dtype: f32}], dtypes: [bf16], backward: false}
  empty_sum: {inputs: [[3, 0], [4, 0], [4]]}
  residual: {inputs: [[2, 4, 5], [6, 5], [6]], epilogue: [add: [2, 4, 6], relu]}
  gelu: {inputs: [{shape: [40, 33], special: true}, [48, 33], [48]], epilogue: [gelu, add: [40, 48]]}
  gelu_tanh: {inputs: [{shape: [8, 33], special: true}, [16, 33]], epilogue: [gelu_tanh]}
  gated: {inputs: [{shape: [8, 33], special: true}, [16, 33]], epilogue: [silu, mul: [8, 16]]}
  bounded: {inputs: [{shape: [8, 33], special: true}, [16, 33]], epilogue: [relu6, hardswish, tanh]}
  several_passes: {inputs: [[7, 4200], [3, 4200], [3]], epilogue: [add: [7, 3], relu], dtypes: [f32]}
  dots_with_tails: {inputs: [{shape: [7, 259], special: true}, [9, 259], [9]], epilogue: [add: [7, 9], relu6, tanh], dtypes: [f32]}
  dots_of_one_feature: {inputs: [[53, 37], [1, 37], [1]], dtypes: [f32]}
  transposed_panels: {inputs: [[14, 22], [83, 22], [83]], dtypes: [f32]}
  bert_base: {inputs: [[128, 768], [3072, 768], [3072]], benchmark: true}
