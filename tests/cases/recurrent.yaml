# The inputs are x, weights, recurrent_weights, later_weights, bias, recurrent_bias and hidden, then
# for lstm cell and peepholes, and last lengths. Weights are small, as trained ones are: with large
# ones the steps are chaotic, and no rounding is small enough.

rnn:
  square:
    inputs: [[2, 2, 3], [1, 1, 3, 3], {shape: [1, 1, 1, 3, 3], range: &small [-0.5, 0.5]}, null, null, null, [1, 2, 3]]
    dtypes: [f32, bf16]
    aliasing: true
  everything:
    inputs:
      - [4, 3, 2]
      - {shape: [2, 1, 5, 2], range: *small}
      - {shape: [3, 2, 1, 5, 5], range: *small}
      - {shape: [2, 2, 1, 5, 10], range: *small}
      - [3, 2, 1, 5]
      - [3, 2, 1, 5]
      - [6, 3, 5]
      - {shape: [3], dtype: i64, data: [2, 4, 1]}
    dtypes: [f32, f16, f64]
  relu_reversed:
    inputs: [[3, 2, 4], {shape: [1, 1, 19, 4], range: *small}, {shape: [1, 1, 1, 19, 19], range: &tiny [-0.2, 0.2]}]
    options: {activation: relu, reverse: true, clip: 1.25}
    dtypes: [f32]
  one_unit: {inputs: [[3, 1, 1], [1, 1, 1, 1], [2, 1, 1, 1, 1], [1, 1, 1, 1, 1]], dtypes: [f32]}
  non_finite:
    inputs: [{shape: [3, 4, 2], special: true}, [1, 1, 3, 2], {shape: [1, 1, 1, 3, 3], range: *small}]
    options: {activation: relu}
    dtypes: [f32]
    smooth: false
  two_layers:
    inputs:
      - [64, 16, 256]
      - {shape: [1, 1, 256, 256], range: &usual [-0.06, 0.06]}
      - {shape: [2, 1, 1, 256, 256], range: *usual}
      - {shape: [1, 1, 1, 256, 256], range: *usual}
    benchmark: true

gru:
  square:
    inputs: [[2, 2, 3], [1, 3, 3, 3], {shape: [1, 1, 3, 3, 3], range: *small}]
    dtypes: [f32]
    aliasing: true
  everything:
    inputs:
      - [3, 4, 2]
      - {shape: [2, 3, 5, 2], range: *small}
      - {shape: [2, 2, 3, 5, 5], range: *small}
      - {shape: [1, 2, 3, 5, 10], range: *small}
      - [2, 2, 3, 5]
      - [2, 2, 3, 5]
      - [4, 4, 5]
      - {shape: [4], dtype: i32, data: [1, 3, 0, 2]}
    dtypes: [f32, bf16, f64]
  reset_first:
    inputs:
      - [3, 4, 2]
      - {shape: [2, 3, 5, 2], range: *small}
      - {shape: [2, 2, 3, 5, 5], range: *small}
      - {shape: [1, 2, 3, 5, 10], range: *small}
      - [2, 2, 3, 5]
      - [2, 2, 3, 5]
      - [4, 4, 5]
      - {shape: [4], dtype: i32, data: [1, 3, 0, 2]}
    options: {linear_before_reset: false, clip: 1.5}
    dtypes: [f32]
  without_lengths:
    inputs:
      - [3, 2, 4]
      - {shape: [2, 3, 18, 4], range: *small}
      - {shape: [2, 2, 3, 18, 18], range: *tiny}
      - {shape: [1, 2, 3, 18, 36], range: *tiny}
      - [2, 2, 3, 18]
      - [2, 2, 3, 18]
    dtypes: [f32]
  reset_first_reversed:
    inputs:
      - [3, 1, 2]
      - [1, 3, 4, 2]
      - {shape: [1, 1, 3, 4, 4], range: *small}
      - null
      - null
      - {shape: [1, 1, 3, 4], dtype: f32}
      - [1, 1, 4]
    options: {linear_before_reset: false, reverse: true}
    dtypes: [f32, f16]
  non_finite_weights:
    inputs:
      - [2, 2, 2]
      - {shape: [1, 3, 6, 2], special: true}
      - {shape: [1, 1, 3, 6, 6], range: *small}
    dtypes: [f32]
    smooth: false
  two_layers:
    inputs:
      - [64, 16, 256]
      - {shape: [1, 3, 256, 256], range: *usual}
      - {shape: [2, 1, 3, 256, 256], range: *usual}
      - {shape: [1, 1, 3, 256, 256], range: *usual}
    benchmark: true

lstm:
  square:
    inputs: [[2, 2, 2], [1, 4, 2, 2], {shape: [1, 1, 4, 2, 2], range: *small}, null, null, null, [1, 2, 2], [1, 2, 2]]
    dtypes: [f32]
    aliasing: true
  everything:
    inputs:
      - [3, 4, 2]
      - {shape: [2, 4, 5, 2], range: *small}
      - {shape: [2, 2, 4, 5, 5], range: *small}
      - {shape: [1, 2, 4, 5, 10], range: *small}
      - [2, 2, 4, 5]
      - [2, 2, 4, 5]
      - [4, 4, 5]
      - [4, 4, 5]
      - {shape: [2, 2, 3, 5], range: *small}
      - {shape: [4], dtype: i64, data: [2, 0, 3, 1]}
    dtypes: [f32, bf16, f16, f64]
  without_lengths:
    inputs:
      - [2, 7, 3]
      - {shape: [1, 4, 6, 3], range: *small}
      - {shape: [3, 1, 4, 6, 6], range: *small}
      - {shape: [2, 1, 4, 6, 6], range: *small}
      - [3, 1, 4, 6]
      - null
      - null
      - [3, 7, 6]
      - {shape: [3, 1, 3, 6], range: *small}
    options: {reverse: true}
    dtypes: [f32, f16]
  other_activations:
    inputs: [[3, 2, 3], [1, 4, 4, 3], {shape: [1, 1, 4, 4, 4], range: *small}]
    options: {clip: 0.75, activation: sigmoid, gate_activation: tanh, cell_activation: relu}
    dtypes: [f32]
  two_panels:
    inputs: [[2, 1, 2], [1, 4, 67, 2], {shape: [1, 1, 4, 67, 67], range: *tiny}]
    dtypes: [f32]
  non_finite:
    inputs: [{shape: [3, 4, 2], special: true}, [2, 4, 3, 2], {shape: [1, 2, 4, 3, 3], range: *small}]
    dtypes: [f32]
    smooth: false
  non_finite_bias:
    inputs: [[1, 2, 2], [1, 4, 8, 2], {shape: [1, 1, 4, 8, 8], range: *small}, null, {shape: [1, 1, 4, 8], special: true}]
    dtypes: [f32]
    smooth: false
  no_steps:
    inputs: [[0, 2, 3], [1, 4, 2, 3], [1, 1, 4, 2, 2], null, [1, 1, 4, 2], null, [1, 2, 2]]
    dtypes: [f32]
  no_sequences: {inputs: [[2, 0, 3], [1, 4, 2, 3], [1, 1, 4, 2, 2]], dtypes: [f32]}
  two_layers:
    inputs:
      - [64, 16, 256]
      - {shape: [1, 4, 256, 256], range: *usual}
      - {shape: [2, 1, 4, 256, 256], range: *usual}
      - {shape: [1, 1, 4, 256, 256], range: *usual}
    benchmark: true

# The cases that follow from those above have no gradients of the last states. These have grad, a
# made-up trace, the forward inputs and then those gradients.

gru_backward:
  from_last_state:
    inputs:
      - [3, 2, 6]
      - {shape: [1, 5, 3, 2, 6], dtype: f32}
      - [3, 2, 2]
      - [2, 3, 3, 2]
      - {shape: [1, 2, 3, 3, 3], range: *small}
      - null
      - null
      - null
      - [2, 2, 3]
      - {shape: [2], dtype: i32, data: [0, 2]}
      - [2, 2, 3]
    dtypes: [f32, bf16]
    torch: false

lstm_backward:
  from_last_states:
    inputs:
      - [3, 2, 3]
      - [2, 6, 3, 2, 3]
      - [3, 2, 2]
      - [1, 4, 3, 2]
      - {shape: [2, 1, 4, 3, 3], range: *small}
      - {shape: [1, 1, 4, 3, 3], range: *small}
      - null
      - null
      - [2, 2, 3]
      - [2, 2, 3]
      - null
      - {shape: [2], dtype: i64, data: [3, 1]}
      - [2, 2, 3]
      - [2, 2, 3]
    dtypes: [f32]
    torch: false

projected_lstm:
  square:
    inputs: [[2, 2, 2], [1, 4, 3, 2], {shape: [1, 1, 4, 3, 2], range: *small}, null, null, null, [1, 2, 2], [1, 2, 3], null, [1, 1, 2, 3]]
    dtypes: [f32]
    aliasing: true
  everything:
    inputs:
      - [3, 4, 2]
      - {shape: [2, 4, 5, 2], range: *small}
      - {shape: [2, 2, 4, 5, 3], range: *small}
      - {shape: [1, 2, 4, 5, 6], range: *small}
      - [2, 2, 4, 5]
      - [2, 2, 4, 5]
      - [4, 4, 3]
      - [4, 4, 5]
      - {shape: [2, 2, 3, 5], range: *small}
      - {shape: [2, 2, 3, 5], range: *small}
      - {shape: [4], dtype: i64, data: [3, 1, 0, 2]}
    dtypes: [f32, bf16]
  wider_than_the_cells:
    inputs: [[4, 1, 3], [1, 4, 2, 3], {shape: [1, 1, 4, 2, 19], range: *small}, null, null, null, null, null, null, {shape: [1, 1, 19, 2], range: *small}]
    options: {reverse: true}
    dtypes: [f32]
  no_steps:
    inputs: [[0, 2, 2], [1, 4, 3, 2], [1, 1, 4, 3, 2], null, null, null, [1, 2, 2], [1, 2, 3], null, [1, 1, 2, 3]]
    dtypes: [f32]
  speech:
    inputs:
      - [50, 16, 80]
      - {shape: [1, 4, 512, 80], range: [-0.05, 0.05]}
      - {shape: [1, 1, 4, 512, 128], range: [-0.05, 0.05]}
      - null
      - null
      - null
      - null
      - null
      - null
      - {shape: [1, 1, 128, 512], range: [-0.05, 0.05]}
    benchmark: true
