sort argsort:
  last_axis: {inputs: [[2, 8, 3, 5]], aliasing: true}
  columns: {inputs: [[19, 3]], options: {axis: 0, descending: true}, dtypes: [f32, bf16, f64, i64, i32, s8, u8, bool]}
  long: {inputs: [[2, 1301]], dtypes: [f32, i64]}
  ties: {inputs: [{shape: [2, 150], data: [1, -0.0, 3, 0, -2, 3, 1]}], dtypes: [f32, i32]}
  descending_ties: {inputs: [{shape: [2, 150], data: [1, 0, 3, -0.0, -2, 3, 1]}], options: {descending: true}, dtypes: [f16]}
  non_finite: {inputs: [{shape: [2, 13], data: [.nan, 1, -.inf, .inf, .nan, -1]}], dtypes: [f32, f16, f64]}
  one_element: {inputs: [[4, 1]], dtypes: [f32]}
  empty: {inputs: [[3, 0]], dtypes: [f32]}
  rows: {inputs: [[256, 1024]], benchmark: true}

top_k:
  last_axis: {inputs: [[2, 8, 3, 5]], options: {k: 2}, aliasing: true}
  least: {inputs: [[19, 3]], options: {k: 4, axis: 0, largest: false}, dtypes: [f32, f64, i64, u8, bool]}
  few_of_many: {inputs: [[2, 1301]], options: {k: 5}, dtypes: [f32, bf16, i32]}
  most: {inputs: [[1, 301]], options: {k: 290}, dtypes: [f32]}
  ties: {inputs: [{shape: [2, 150], data: [1, -0.0, 3, 0, -2, 3, 1]}], options: {k: 50}, dtypes: [f32]}
  non_finite: {inputs: [{shape: [2, 70], data: [.nan, 1, -.inf, .inf, -1]}], options: {k: 16}, dtypes: [f32]}
  none: {inputs: [[3, 4]], options: {k: 0}, dtypes: [f32]}
  vocabulary: {inputs: [[16, 50257]], options: {k: 50}, benchmark: true}

searchsorted:
  shared: {inputs: [{shape: [6], data: [-1.5, -1, 0, 0, 0.5, 1.5]}, [2, 4, 3]], aliasing: true}
  ties:
    inputs: [{shape: [2, 5], data: [0, 1, 1, 1, 3]}, {shape: [2, 7], data: [0, 1, 2, 3, 4]}]
    dtypes: [f32, f64, i64, u8]
  ties_on_the_right:
    inputs: [{shape: [2, 5], data: [0, 1, 1, 1, 3]}, {shape: [2, 7], data: [0, 1, 2, 3, 4]}]
    options: {right: true}
    dtypes: [bf16, i32]
  non_finite: {inputs: [{shape: [4], data: [-.inf, 0, 1, .inf]}, {shape: [9], special: true}], dtypes: [f32]}
  scalar: {inputs: [{shape: [3], data: [-1, 0, 1]}, []], dtypes: [f32]}
  empty_sequence: {inputs: [[0], [5]], dtypes: [f32]}
  buckets: {inputs: [{shape: [9], data: [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]}, [512, 512]], benchmark: true}
