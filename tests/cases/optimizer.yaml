sgd_step:
  momentum:
    inputs: [[2, 4, 3], [2, 4, 3], [2, 4, 3]]
    options: {learning_rate: 0.1, momentum: 0.9, dampening: 0.2, weight_decay: 0.05}
    aliasing: true
  plain: {inputs: [[19], [19]], options: {learning_rate: 0.5, maximize: true}}
  nesterov_with_f32_state:
    inputs: [[3, 7], [3, 7], {shape: [3, 7], dtype: f32}]
    options: {learning_rate: 0.1, momentum: 0.8, nesterov: true}
    dtypes: [bf16, f16]
  half_gradient:
    inputs: [[3, 7], {shape: [3, 7], dtype: bf16}, [3, 7]]
    options: {learning_rate: 0.1, momentum: 0.8}
    dtypes: [f32]
  first_step:
    inputs: [[9], [9], {shape: [9], data: [.nan]}]
    options: {learning_rate: 0.1, momentum: 0.9, dampening: 0.5, first_step: true}
    dtypes: [f32]
  unused_buffer: {inputs: [[], [], []], options: {learning_rate: 0.1}, dtypes: [f32]}
  non_finite: {inputs: [{shape: [12], special: true}, {shape: [12], special: true}], dtypes: [f32]}
  empty: {inputs: [[0], [0], [0]], options: {momentum: 0.9}, dtypes: [f32]}
  large: {inputs: [[1024, 1024], [1024, 1024], [1024, 1024]], options: {momentum: 0.9}, benchmark: true}

adamw_step:
  later_step:
    inputs: [[2, 4, 3], [2, 4, 3], [2, 4, 3], {shape: [2, 4, 3], range: [0, 2]}]
    options: {learning_rate: 0.1, weight_decay: 0.2, step: 7}
    dtypes: [f32, f16]
    aliasing: true
  first_step_with_f32_state:
    inputs: [[19], [19], {shape: [19], dtype: f32, data: [0]}, {shape: [19], dtype: f32, data: [0]}]
    options: {learning_rate: 0.1, maximize: true}
    dtypes: [bf16]
  half_gradient:
    inputs: [[19], {shape: [19], dtype: f16}, [19], {shape: [19], range: [0, 2]}]
    options: {learning_rate: 0.1, step: 3}
    dtypes: [f32]
  short_memory:
    inputs: [[], [], [], {shape: [], data: [1]}]
    options: {learning_rate: 0.1, beta1: 0.25, beta2: 0.5, epsilon: 0.1, step: 2}
    dtypes: [f32]
  non_finite:
    inputs: [{shape: [12], special: true}, {shape: [12], special: true}, [12], {shape: [12], range: [0, 2]}]
    dtypes: [f32]
  empty: {inputs: [[0], [0], [0], [0]], dtypes: [f32]}
  large: {inputs: [[1024, 1024], [1024, 1024], [1024, 1024], {shape: [1024, 1024], range: [0, 2]}], benchmark: true}
