attention:
  self:
    inputs: [[1, 2, 4, 4], [1, 2, 4, 4], [1, 2, 4, 4], [1, 2, 4, 4]]
    dtypes: [f32, bf16]
    aliasing: true
  grouped:
    inputs: [[2, 4, 3, 5], [2, 2, 7, 5], [2, 2, 7, 19], [2, 1, 1, 7]]
    options: {scale: 0.3}
    dtypes: [f32, bf16, f16, f64]
  two_batch_axes: {inputs: [[2, 2, 2, 2, 3], [2, 2, 1, 3, 3], [2, 2, 1, 3, 2], [2, 1, 2, 1]], dtypes: [f32]}
  f32_mask: {inputs: [[2, 3, 4], [2, 5, 4], [2, 5, 4], {shape: [3, 5], dtype: f32}], dtypes: [bf16]}
  causal: {inputs: [[1, 9, 4], [1, 11, 4], [1, 11, 3]], options: {causal: true}, dtypes: [f32, f16]}
  more_queries_than_keys:
    inputs: [[2, 9, 3], [1, 7, 3], [1, 7, 3]]
    options: {causal: true, alignment: bottom_right}
    dtypes: [f32]
  decoding:
    inputs: [[1, 2, 1, 16], [1, 1, 9, 16], [1, 1, 9, 16]]
    options: {causal: true, alignment: bottom_right}
    dtypes: [f32, bf16]
  several_key_tiles:
    inputs: [[1, 5, 2], [1, 261, 2], [1, 261, 1]]
    options: {causal: true, alignment: bottom_right, dropout: 0.2}
    dtypes: [f32]
  several_row_tiles: {inputs: [[2, 75, 2], [1, 3, 2], [1, 3, 1]], dtypes: [f32]}
  wide_heads: {inputs: [[1, 3, 72], [1, 2, 72], [1, 2, 136]], dtypes: [f32, bf16]}
  decoding_in_parts:
    inputs: [[2, 3, 8], [1, 130, 8], [1, 130, 8], [130]]
    options: {causal: true, alignment: bottom_right, dropout: 0.2}
    dtypes: [f32]
  dropout:
    inputs: [[2, 4, 3, 2], [2, 2, 5, 2], [2, 2, 5, 2], [4, 3, 5]]
    options: {dropout: 0.4, seed: 5, offset: 9}
    dtypes: [f32, f16]
  drops_all: {inputs: [[1, 2, 2], [1, 3, 2], [1, 3, 2]], options: {dropout: 1}, dtypes: [f32]}
  bool_mask:
    inputs: [[2, 3, 4], [2, 3, 4], [2, 3, 4], {shape: [3, 3], dtype: bool, data: [1, 0, 1, 0, 0, 0, 0, 1, 1]}]
  hidden_row:
    inputs: [[1, 2, 3], [1, 2, 3], [1, 2, 3], {shape: [2, 2], data: [1, -.inf, -.inf, -.inf]}]
    dtypes: [f32]
  large_scores:
    inputs:
      - {shape: [1, 2, 1], data: [1, -1]}
      - {shape: [1, 3, 1], data: [1, 2, 0]}
      - [1, 3, 2]
      - {shape: [2, 3], data: [900, 900, 700, -900, -900, -900]}
    dtypes: [f32]
  row_under_a_finite_mask:
    inputs: [[1, 2, 3], [1, 4, 3], [1, 4, 3], {shape: [2, 1], data: [-3.0e+38, 0]}]
    dtypes: [f32, bf16]
    smooth: false
    torch: false
  non_finite_query: {inputs: [{shape: [4, 3, 2], special: true}, [4, 3, 2], [4, 3, 2]], dtypes: [f32], smooth: false}
  non_finite_key: {inputs: [[4, 5, 2], {shape: [4, 3, 2], special: true}, [4, 3, 2]], dtypes: [f32], smooth: false}
  non_finite_value: {inputs: [[4, 2, 2], [4, 3, 2], {shape: [4, 3, 2], special: true}], dtypes: [f32], smooth: false}
  lengths:
    inputs: [[3, 4, 2, 5], [3, 2, 7, 5], [3, 2, 7, 3], [3, 1, 2, 7], {shape: [3], dtype: i64, data: [7, 0, 3]}]
  lengths_of_a_cache:
    inputs: [[2, 2, 4, 4], [2, 2, 4, 4], [2, 2, 4, 4], null, {shape: [2], dtype: i32, data: [4, 3]}]
    options: {causal: true, alignment: bottom_right, left_window_size: 1}
    dtypes: [f32]
    aliasing: true
  broadcast_lengths:
    inputs: [[2, 3, 1, 2, 3], [2, 3, 1, 5, 3], [2, 3, 1, 5, 2], [5], {shape: [2, 1], dtype: i32, data: [4, 2]}]
    options: {causal: true, dropout: 0.3}
    dtypes: [f32]
  nan_past_the_length:
    inputs:
      - [1, 2, 1]
      - {shape: [1, 4, 1], data: [1, -1, .nan, .inf]}
      - {shape: [1, 4, 1], data: [2, 3, -.inf, .nan]}
      - {shape: [4], data: [0, 1, .nan, .inf]}
      - {shape: [], dtype: i64, data: [2]}
    dtypes: [f32]
    smooth: false
    torch: false
  decoding_with_lengths:
    inputs: [[3, 2, 1, 8], [3, 1, 140, 8], [3, 1, 140, 8], null, {shape: [3], dtype: i32, data: [139, 0, 20]}]
    options: {causal: true, alignment: bottom_right, left_window_size: 130}
    dtypes: [f32]
  window:
    inputs: [[2, 9, 4], [1, 11, 4], [1, 11, 3], [9, 11]]
    options: {left_window_size: 2, right_window_size: 1, dropout: 0.2}
    dtypes: [f32, bf16]
  window_beyond_the_keys:
    inputs: [[1, 9, 2], [1, 4, 2], [1, 4, 2]]
    options: {left_window_size: 0}
    dtypes: [f32]
  window_after_key_tiles:
    inputs: [[1, 5, 2], [1, 261, 2], [1, 261, 1]]
    options: {alignment: bottom_right, left_window_size: 6, right_window_size: 2}
    dtypes: [f32]
  # The next cases have the head sizes and the rows for which a GPU takes cuDNN.
  prefill:
    inputs: [[1, 2, 9, 8], [1, 1, 11, 8], [1, 1, 11, 16]]
    options: {causal: true, alignment: bottom_right}
    dtypes: [bf16]
  prefill_with_a_mask:
    inputs: [[1, 17, 8], [1, 5, 8], [1, 5, 8], {shape: [5], data: [0, -.inf, 1, 0.5, -2]}]
    options: {dropout: 0.1, seed: 2}
    dtypes: [f16]
  prefill_with_lengths:
    inputs: [[2, 1, 17, 8], [2, 1, 20, 8], [2, 1, 20, 8], null, {shape: [2], dtype: i64, data: [12, 0]}]
    options: {causal: true, alignment: bottom_right, left_window_size: 3}
    dtypes: [f16]
  no_batch_of_lengths:
    inputs: [[0, 2, 3, 4], [0, 2, 3, 4], [0, 2, 3, 4], [3, 3], {shape: [0], dtype: i64}]
    dtypes: [f32]
  no_keys: {inputs: [[2, 3, 4], [2, 0, 4], [2, 0, 2]], dtypes: [f32]}
  no_queries: {inputs: [[2, 0, 4], [2, 3, 4], [2, 3, 2], [3]], dtypes: [f32]}
  no_features: {inputs: [[2, 3, 0], [2, 3, 0], [2, 3, 2]], dtypes: [f32]}
  no_values: {inputs: [[2, 3, 2], [2, 3, 2], [2, 3, 0]], dtypes: [f32]}
  no_batch: {inputs: [[0, 2, 3, 4], [0, 2, 3, 4], [0, 2, 3, 4], [3, 3]], dtypes: [f32]}
  bert: {inputs: [[1, 12, 128, 64], [1, 12, 128, 64], [1, 12, 128, 64]], benchmark: true}
  gpt:
    inputs: [[1, 12, 1024, 64], [1, 12, 1024, 64], [1, 12, 1024, 64]]
    options: {causal: true}
    benchmark: true
  llama_decoding:
    inputs: [[1, 32, 1, 128], [1, 8, 1024, 128], [1, 8, 1024, 128]]
    backward: false
    benchmark: true

# The inputs are the query, the key, the value, the two caches, the lengths, the tables and the mask.
cached_attention:
  prompt:
    inputs: [[1, 2, 4, 4], [1, 2, 4, 4], [1, 2, 4, 4], [1, 2, 4, 4], [1, 2, 4, 4], {shape: [1], dtype: i32, data: [4]}, [4, 2], [4, 2]]
    dtypes: [f32]
    aliasing: true
  decoding:
    inputs: [[2, 4, 1, 16], [2, 2, 1, 16], [2, 2, 1, 16], [2, 2, 9, 16], [2, 2, 9, 16], {shape: [2], dtype: i64, data: [9, 3]}, [12, 8], [12, 8]]
  half_caches:
    inputs: [[1, 3, 2, 20], [1, 1, 2, 20], [1, 1, 2, 5], {shape: [1, 1, 7, 20], dtype: f16}, {shape: [1, 1, 7, 5], dtype: bf16}, {shape: [1], dtype: i32, data: [6]}]
    dtypes: [f32]
  padded_prompt:
    inputs: [[2, 2, 5, 6], [2, 1, 5, 6], [2, 1, 5, 3], [2, 1, 0, 6], [2, 1, 0, 3], {shape: [2], dtype: i32, data: [5, 2]}, [5, 2], [5, 2]]
    options: {growth: 6, interleaved: true}
    dtypes: [f32, f16]
  window_and_soft_cap:
    inputs: [[1, 2, 11, 4], [1, 1, 11, 4], [1, 1, 11, 4], [1, 1, 6, 4], [1, 1, 6, 4], {shape: [1], dtype: i32, data: [17]}]
    options: {growth: 11, left_window_size: 3, soft_cap: 1.5, scale: 0.9}
    dtypes: [f32]
  mask:
    inputs: [[2, 2, 2, 4], [2, 2, 2, 4], [2, 2, 2, 4], [2, 2, 5, 4], [2, 2, 5, 4], {shape: [2], dtype: i32, data: [4, 5]}, null, null, [2, 1, 2, 5]]
    options: {causal: false, soft_cap: 2}
    dtypes: [f32]
  no_tokens:
    inputs: [[1, 1, 0, 4], [1, 1, 0, 4], [1, 1, 0, 4], [1, 1, 3, 4], [1, 1, 3, 4], {shape: [1], dtype: i32, data: [2]}]
    dtypes: [f32]
  llama_decoding:
    inputs: [[1, 32, 1, 64], [1, 8, 1, 64], [1, 8, 1, 64], [1, 8, 2048, 64], [1, 8, 2048, 64], {shape: [1], dtype: i32, data: [2048]}, [2048, 32], [2048, 32]]
    benchmark: true

rotary_embedding:
  halves: {inputs: [[2, 2, 3, 8], [3, 4], [3, 4]], aliasing: true}
  interleaved:
    inputs: [[2, 3, 2, 38], [2, 1, 2, 19], [2, 1, 2, 19]]
    options: {interleaved: true}
    dtypes: [f32, bf16, f16, f64]
  partial: {inputs: [[2, 3, 41], {shape: [3, 17], dtype: f32}, {shape: [3, 17], dtype: f32}]}
  partial_interleaved: {inputs: [[3, 5], [1], [1]], options: {interleaved: true}}
  packs: {inputs: [[3, 40], [3, 16], [3, 16]], dtypes: [f32, bf16]}
  interleaved_packs:
    inputs: [[2, 2, 32], {shape: [2, 16], dtype: f32}, {shape: [2, 16], dtype: f32}]
    options: {interleaved: true}
    dtypes: [f32, f16]
  long: {inputs: [[400], [131], [131]], dtypes: [f32, bf16]}
  long_interleaved: {inputs: [[262], [131], [131]], options: {interleaved: true}, dtypes: [f32, bf16]}
  no_pairs: {inputs: [[2, 3], [2, 0], [2, 0]], dtypes: [f32]}
  non_finite: {inputs: [{shape: [3, 6], special: true}, [3, 2], [3, 2]], smooth: false}
  empty: {inputs: [[2, 0, 4], [0, 2], [0, 2]], dtypes: [f32]}
  llama: {inputs: [[1, 32, 256, 128], [256, 64], [256, 64]], benchmark: true}
  gpt_j: {inputs: [[1, 16, 256, 256], [256, 32], [256, 32]], options: {interleaved: true}, benchmark: true}
