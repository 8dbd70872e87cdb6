# What real code has beside the benchmark cases of tests/cases, in their format: other dtypes and
# layouts, and awkward shapes. An input may also have `order`, the order of its axes in memory.

add mul:
  dtypes: {inputs: [[64, 112, 112], [64, 112, 112]], dtypes: [bf16, f16, f64, i64, i32, u8], backward: false}
  short_rows: {inputs: [[262144, 3], [3]]}
  column: {inputs: [[262144, 3], [262144, 1]], backward: false}
  transposed: {inputs: [[1000, 1000], {shape: [1000, 1000], order: [1, 0]}], backward: false}
  tiny: {inputs: [[16], [16]], backward: false}
logical_and bitwise_xor:
  masks: {inputs: [[1024, 1024], [1024, 1024]], dtypes: [bool]}
less:
  positions: {inputs: [[1024, 1], [1024]], dtypes: [i64]}
where:
  mask: {inputs: [{shape: [512, 512], dtype: bool}, [12, 512, 512], []], dtypes: [f32, bf16], backward: false}
cast:
  to_i32: {inputs: [[1024, 1024]], options: {dtype: i32}, dtypes: [f32, i64], backward: false}
  to_f32: {inputs: [[1024, 1024]], options: {dtype: f32}, dtypes: [u8, bool, i64, f16, f64], backward: false}
gelu exp:
  dtypes: {inputs: [[512, 3072]], dtypes: [bf16, f64], backward: false}

matmul:
  dtypes: {inputs: [[512, 512], [512, 512]], dtypes: [bf16, f64, i32], backward: false}
  odd: {inputs: [[333, 777], [777, 129]]}
  transposed: {inputs: [{shape: [512, 512], order: [1, 0]}, [512, 512]], backward: false}
  vector: {inputs: [[2048, 2048], [2048]], dtypes: [f32, f16, f64], backward: false}
  dot: {inputs: [[1048576], [1048576]]}
  heads: {inputs: [[96, 128, 64], [96, 64, 128]]}
  tiny_stack: {inputs: [[8192, 3, 3], [8192, 3, 3]]}
linear:
  one_token: {inputs: [[1, 2048], [2048, 2048]], dtypes: [f32, bf16], backward: false}
  f64: {inputs: [[128, 768], [768, 768], [768]], dtypes: [f64]}
conv:
  channels_last: {inputs: [{shape: [8, 64, 56, 56], order: [0, 2, 3, 1]}, [64, 64, 3, 3]], options: {padding: 1}}
  stem: {inputs: [[1, 3, 224, 224], [64, 3, 7, 7]], options: {stride: 2, padding: 3}}
  depthwise: {inputs: [[1, 144, 56, 56], [144, 1, 3, 3]], options: {padding: 1, groups: 144}}
  f64: {inputs: [[1, 64, 28, 28], [64, 64, 3, 3], [64]], options: {padding: 1}, dtypes: [f64]}

softmax:
  vocabulary: {inputs: [[16, 50257]], dtypes: [f32, bf16, f64]}
  few_classes: {inputs: [[65536, 10]]}
layer_norm:
  dtypes: {inputs: [[1024, 768], [768]], dtypes: [bf16, f64]}
batch_norm_training:
  channels_last: {inputs: [{shape: [8, 64, 56, 56], order: [0, 2, 3, 1]}, [64], {shape: [64], range: [0.5, 2]}, [64], [64]]}
  f64: {inputs: [[8, 64, 28, 28], [64], {shape: [64], range: [0.5, 2]}, [64], [64]], dtypes: [f64]}
sum:
  short_rows: {inputs: [[262144, 3]], options: {axes: 1}, backward: false}
  dtypes: {inputs: [[1024, 1024]], options: {axes: 1}, dtypes: [bf16, f64, i64], backward: false}
max_pool:
  channels_last: {inputs: [{shape: [8, 64, 56, 56], order: [0, 2, 3, 1]}], options: {kernel: 2}}
embedding:
  narrow: {inputs: [[100000, 16], {shape: [65536], dtype: i64, range: [0, 99999]}], backward: false}
