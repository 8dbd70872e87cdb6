sum mean prod variance min max argmin argmax:
  inner: {inputs: [[2, 8, 3, 5]], options: {axes: [2, 3], keep_dims: true}, aliasing: true}
  mixed: {inputs: [[2, 19, 3, 2]], options: {axes: [-1, 0]}, dtypes: [f32, bf16, f64]}
  channels: {inputs: [[2, 9, 39]], options: {axes: 1}, dtypes: [f32, f16]}
  everything: {inputs: [{shape: [3, 1, 37], range: [0.8, 1.2]}], dtypes: [f32]}
  whole_packs: {inputs: [{shape: [3, 4, 16], range: [0.5, 1.5]}], options: {axes: 1}}
  odd_runs: {inputs: [{shape: [2, 3, 35], range: [0.8, 1.2]}], options: {axes: [0, 2]}, dtypes: [f32, f16]}
  non_finite: {inputs: [{shape: [7, 21], special: true}], options: {axes: 1}, dtypes: [f32], smooth: false}
  non_finite_columns: {inputs: [{shape: [3, 21], special: true}], options: {axes: 0}, dtypes: [f32], smooth: false}
  no_results: {inputs: [[0, 3]], options: {axes: 1}, dtypes: [f32]}
  rows: {inputs: [{shape: [1024, 1024], range: [0.9, 1.1]}], options: {axes: 1}, benchmark: true}

sum mean prod min max argmin argmax all any:
  no_axes: {inputs: [[3, 4]], options: {axes: []}, dtypes: [f32]}
  scalar: {inputs: [[]], dtypes: [f32]}

sum mean prod variance all any:
  empty_axis: {inputs: [[3, 0]], options: {axes: 1}, dtypes: [f32], smooth: false}

sum prod min max argmin argmax:
  integer_rows: {inputs: [[3, 37]], options: {axes: 1}, dtypes: [i64, s8]}
  integer_columns: {inputs: [[3, 37]], options: {axes: 0}, dtypes: [i32, u8]}

min max argmin argmax:
  ties: {inputs: [{shape: [4, 3, 19], data: [1, 3, -2, 3, -2, 0, 1]}], options: {axes: [0, 2]}, dtypes: [f32], smooth: false}
  only_infinities: {inputs: [{shape: [2, 2], data: [.inf, .inf, -.inf, -.inf]}], options: {axes: 1}, dtypes: [f32], smooth: false}

min max:
  truth: {inputs: [[2, 19]], options: {axes: 0}, dtypes: [bool]}

prod:
  zeros: {inputs: [{shape: [3, 4], data: [2, 0, 3, -1, 0, 5, 0, 2, 1, 2, 3, 4]}], options: {axes: 1}}

variance:
  population: {inputs: [[4, 5]], options: {axes: 0, correction: 0}, dtypes: [f32]}
  far_from_zero: {inputs: [{shape: [2, 7], range: [4000, 4001]}], options: {axes: 1}, dtypes: [f32], smooth: false}
  one_element: {inputs: [[3, 1]], options: {axes: 1}, dtypes: [f32], smooth: false}

all any:
  mask: {inputs: [[2, 8, 2, 5]], options: {axes: 2, keep_dims: true}, dtypes: [bool], aliasing: true}
  rows: {inputs: [{shape: [9, 19], data: [1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 0]}], options: {axes: 1}, dtypes: [i32, bf16]}
  not_a_number: {inputs: [{shape: [3, 2], data: [.nan, 1, 0, .nan, 0, -0.0]}], options: {axes: 1}, dtypes: [f32]}
  large: {inputs: [[1024, 1024]], options: {axes: 1}, dtypes: [bool], benchmark: true}

sum:
  columns: {inputs: [[1024, 1024]], options: {axes: 0}, benchmark: true}
  bias: {inputs: [[8, 64, 56, 56]], options: {axes: [0, 2, 3]}, benchmark: true}
  whole: {inputs: [[1024, 1024]], benchmark: true}

cumsum cumprod:
  last_axis: {inputs: [[2, 8, 3, 5]], aliasing: true}
  channels: {inputs: [[2, 5, 19]], options: {axis: 1, exclusive: true}, dtypes: [f32, bf16, f64, i32]}
  odd_rows: {inputs: [[3, 43]], options: {reverse: true}}
  few_lines: {inputs: [[9, 3]], options: {axis: 0, reverse: true}, dtypes: [f32, s8]}
  from_the_end: {inputs: [[2, 9, 11]], options: {axis: 1, exclusive: true, reverse: true}, dtypes: [i64, f32]}
  one_element: {inputs: [[4, 1]], options: {exclusive: true}, dtypes: [f32]}
  empty: {inputs: [[3, 0]], dtypes: [f32]}

cumsum:
  non_finite: {inputs: [{shape: [2, 11], special: true}], dtypes: [f32], smooth: false}
  rows: {inputs: [[1024, 1024]], benchmark: true}

cumprod:
  zeros: {inputs: [{shape: [3, 4], data: [2, 0, 3, -1, 0, 5, 0, 2, 1, 2, 3, 0]}], dtypes: [f32]}
  non_finite: {inputs: [{shape: [2, 11], special: true}], dtypes: [f32], backward: false}
  rows: {inputs: [{shape: [1024, 1024], range: [0.9, 1.1]}], benchmark: true}
