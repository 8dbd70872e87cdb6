sum:
  inner: {inputs: [[2, 8, 3, 5]], options: {axes: [2, 3], keep_dims: true}, aliasing: true}
  mixed: {inputs: [[2, 19, 3, 4]], options: {axes: [0, -1]}, dtypes: [f32, bf16, f16, f64, i32]}
  channels: {inputs: [[2, 17, 21]], options: {axes: 1}}
  everything: {inputs: [[3, 5, 7]]}
  no_axes: {inputs: [[3, 4]], options: {axes: []}}
  nothing_to_reduce: {inputs: [[3, 0]], options: {axes: 1}}
  two_threads: {inputs: [[130, 520]], options: {axes: 0}, dtypes: [f32]}
  rows: {inputs: [[1024, 1024]], options: {axes: 1}, benchmark: true}
