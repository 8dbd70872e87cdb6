batch_norm:
  image: {inputs: [[2, 8, 3, 3], [8], {shape: [8], range: [0.5, 2]}, [8], [8]], aliasing: true}
  tails: {inputs: [[1, 19, 5], [19], {shape: [19], range: [0.5, 2]}], options: {epsilon: 0.1}}
  features: {inputs: [[5, 6], [6], {shape: [6], range: [0.5, 2]}, null, [6]], dtypes: [f32, bf16, f16, f64]}
  volume: {inputs: [[1, 4, 2, 3, 2], [4], {shape: [4], range: [0.5, 2]}, [4]]}
  f32_parameters:
    inputs: [[2, 4, 3], {shape: [4], dtype: f32}, {shape: [4], dtype: f32, range: [0.5, 2]}]
    dtypes: [bf16, f16]
  far_from_zero:
    inputs: [{shape: [2, 2, 4], range: [39990, 40010]}, {shape: [2], data: [40000]}, {shape: [2], data: [30]}]
    dtypes: [f32]
  non_finite: {inputs: [{shape: [2, 3, 4], special: true}, [3], {shape: [3], range: [0.5, 2]}], smooth: false}
  empty: {inputs: [[0, 3, 4], [3], {shape: [3], range: [0.5, 2]}], unusual: true}
  resnet: {inputs: [[8, 64, 56, 56], [64], {shape: [64], range: [0.5, 2]}, [64], [64]], benchmark: true}
