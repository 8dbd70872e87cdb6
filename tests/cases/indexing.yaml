embedding:
  tokens: {inputs: [[5, 4], {shape: [3, 2], dtype: i64, range: [-5, 4]}], dtypes: [f32], aliasing: true}
  padded:
    inputs: [[4, 11], {shape: [6], dtype: i32, data: [3, 0, -1, 1, 0, 3]}]
    options: {padding_index: -1}
    smooth: false
  one_column:
    inputs: [[3, 1], {shape: [7], dtype: i64, range: [0, 2]}]
    options: {padding_index: 1}
    dtypes: [bf16, f32]
    smooth: false
  one_token: {inputs: [[3, 2], {shape: [], dtype: i64, data: [2]}], dtypes: [f32]}
  no_tokens: {inputs: [[3, 2], {shape: [0], dtype: i64}], dtypes: [f32]}
  bert: {inputs: [[30522, 768], {shape: [8, 512], dtype: i64, range: [0, 30521]}], benchmark: true}

gather:
  columns: {inputs: [[2, 6], {shape: [2, 4], dtype: i64, range: [-3, 2]}], options: {axis: 1}, dtypes: [f32], aliasing: true}
  part_of_x: {inputs: [[3, 5, 4], {shape: [4, 3, 2], dtype: i32, range: [-3, 2]}], dtypes: [f16, f32, i64, bool]}
  non_finite:
    inputs: [{shape: [6], special: true}, {shape: [12], dtype: i64, data: [5, 4, 3, 2, 1, 0]}]
    dtypes: [bf16, f32]
    smooth: false
  large: {inputs: [[1024, 1024], {shape: [1024, 1024], dtype: i64, range: [0, 1023]}], options: {axis: 1}, benchmark: true}

index_select:
  channels: {inputs: [[2, 6, 3], {shape: [4], dtype: i64, data: [4, 0, -1, 2]}], options: {axis: 1}, dtypes: [f32], aliasing: true}
  every_dtype:
    inputs: [[3, 2], {shape: [4], dtype: i32, range: [-3, 2]}]
    dtypes: &all [f32, bf16, f16, f64, s8, u8, i32, i64, bool]
  matrix_of_indices: {inputs: [[2, 1, 4], {shape: [2, 3], dtype: i64, range: [-4, 3]}], options: {axis: -1}, dtypes: [f32]}
  beams: {inputs: [[16, 12, 8192], {shape: [16], dtype: i64, range: [0, 15]}], benchmark: true}

index:
  pairs:
    inputs: [[2, 3, 4], {shape: [2], dtype: i64, range: [-3, 2]}, {shape: [2], dtype: i32, range: [-4, 3]}]
    options: {axis: 1}
    dtypes: [f32]
    aliasing: true
  broadcast:
    inputs: [[3, 4, 5], {shape: [2, 1], dtype: i64, range: [0, 2]}, {shape: [3], dtype: i64, range: [0, 3]}]
    dtypes: [f32, bf16, s8, i64]
  one_array: {inputs: [[2, 3, 2], {shape: [2, 2], dtype: i32, range: [0, 2]}], options: {axis: 1}, dtypes: [f16]}
  empty: {inputs: [[3, 4], {shape: [0], dtype: i64}, {shape: [1], dtype: i64, data: [1]}], dtypes: [f32]}
  patches:
    inputs: [[64, 64, 256], {shape: [4096], dtype: i64, range: [0, 63]}, {shape: [4096], dtype: i64, range: [0, 63]}]
    benchmark: true

scatter:
  columns: {inputs: [[2, 4], {shape: [2, 2], dtype: i64, data: [3, 0, -3, 2]}, [2, 2]], options: {axis: 1}, dtypes: [f32], aliasing: true}
  last_wins: {inputs: [[2, 3, 2], {shape: [5, 2, 2], dtype: i32, range: [0, 1]}, [5, 2, 2]], dtypes: [f32, f16, i64], smooth: false}
  sums:
    inputs: [[2, 3], {shape: [2, 7], dtype: i64, range: [-3, 2]}, [2, 7]]
    options: {axis: -1, reduction: add}
    dtypes: [f32, bf16, s8, bool]
  longer_source: {inputs: [[3, 3], {shape: [2, 2], dtype: i64, range: [0, 2]}, [3, 5]], dtypes: [f32], backward: false}
  one_value: {inputs: [[3, 4], {shape: [3, 1], dtype: i64, range: [0, 3]}, []], options: {axis: 1}, dtypes: [f32], backward: false}
  large:
    inputs: [[1024, 1024], {shape: [1024, 1024], dtype: i64, range: [0, 1023]}, [1024, 1024]]
    options: {axis: 1, reduction: add}
    benchmark: true

scatter_reduce:
  sums: {inputs: [[2, 4], {shape: [2, 6], dtype: i64, range: [-4, 3]}, [2, 6]], options: {axis: 1}, aliasing: true}
  products:
    inputs: [[3, 2], {shape: [5, 2], dtype: i32, range: [0, 1]}, [5, 2]]
    options: {reduction: prod}
    dtypes: [f32, f16, f64, i32, bool]
  zeros:
    inputs: [[3], {shape: [6], dtype: i64, data: [0, 0, 1, 1, 1, 2]}, {shape: [6], data: [0, 2, 0, 3, 0, 4]}]
    options: {reduction: prod, include_self: false}
    dtypes: [f32]
  means:
    inputs: [[4, 19], {shape: [6, 17], dtype: i64, range: [0, 2]}, [6, 17]]
    options: {reduction: mean, include_self: false}
  integer_means: {inputs: [[4], {shape: [9], dtype: i64, range: [0, 2]}, [9]], options: {reduction: mean}, dtypes: [i64, i32]}
  greatest: {inputs: [[2, 3, 2], {shape: [2, 5, 2], dtype: i64, range: [0, 2]}, [2, 5, 2]], options: {axis: 1, reduction: amax}}
  least:
    inputs: [[4], {shape: [9], dtype: i64, range: [0, 2]}, [9]]
    options: {reduction: amin, include_self: false}
    dtypes: [f32, u8]
  ties:
    inputs: [{shape: [2], data: [3, 1]}, {shape: [5], dtype: i64, data: [0, 1]}, {shape: [5], data: [3, 2, 1, 2, 3]}]
    options: {reduction: amax}
    dtypes: [f32]
    smooth: false
  non_finite:
    inputs: [[4], {shape: [9], dtype: i64, range: [0, 3]}, {shape: [9], special: true}]
    options: {reduction: amax}
    dtypes: [f32]
    smooth: false
  no_indices: {inputs: [[3], {shape: [0], dtype: i64}, [0]], options: {reduction: mean}, dtypes: [f32]}
  neighbours:
    inputs: [[4096, 64], {shape: [16384, 64], dtype: i64, range: [0, 4095]}, [16384, 64]]
    options: {reduction: amax}
    benchmark: true

index_copy index_add:
  cache: {inputs: [[1, 2, 4, 3], {shape: [2], dtype: i64, data: [-1, 1]}, [1, 2, 2, 3]], options: {axis: 2}, dtypes: [f32], aliasing: true}
  no_indices: {inputs: [[2, 3], {shape: [0], dtype: i32}, [0, 3]], dtypes: [f32]}
  rows: {inputs: [[4096, 256], {shape: [2048], dtype: i64, range: [0, 4095]}, [2048, 256]], benchmark: true}

index_copy:
  last_wins: {inputs: [[3, 9], {shape: [4], dtype: i32, data: [2, 0, -1, 0]}, [4, 9]], dtypes: [bf16, u8], smooth: false}

index_add:
  sums: {inputs: [[3, 9], {shape: [4], dtype: i32, data: [2, 0, -1, 0]}, [4, 9]], dtypes: *all}
  non_finite:
    inputs: [[2, 2], {shape: [5], dtype: i64, range: [0, 1]}, {shape: [2, 5], special: true}]
    options: {axis: 1}
    dtypes: [f16, f32]
    smooth: false

index_put:
  pairs:
    inputs: [[2, 2, 3], [2, 4], {shape: [4], dtype: i64, range: [-2, 1]}, {shape: [4], dtype: i32, range: [0, 2]}]
    options: {axis: 1}
    dtypes: [f32]
    aliasing: true
  last_wins:
    inputs: [[2, 2, 3], [3, 4, 3], {shape: [3, 1], dtype: i64, range: [0, 1]}, {shape: [4], dtype: i64, range: [0, 1]}]
    dtypes: [f32, i64]
  broadcast_sums:
    inputs: [[2, 3, 5], [3, 1, 1], {shape: [3, 1], dtype: i64, range: [0, 1]}, {shape: [4], dtype: i64, range: [0, 2]}]
    options: {reduction: add}
    dtypes: [bf16, f32, i32]
  one_value: {inputs: [[4, 3], [], {shape: [2], dtype: i32, data: [3, 1]}], dtypes: [f16]}
  patches:
    inputs: [[64, 64, 256], [4096, 256], {shape: [4096], dtype: i64, range: [0, 63]}, {shape: [4096], dtype: i64, range: [0, 63]}]
    options: {reduction: add}
    benchmark: true
