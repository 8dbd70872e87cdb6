relu:
  image: {inputs: [[2, 8, 3, 3]], aliasing: true}
  tails: {inputs: [[3, 19, 5]], dtypes: [f32, bf16, f16, f64, s8, u8, i32, i64]}
  scalar: {inputs: [[]]}
  rank_8: {inputs: [[2, 2, 1, 2, 1, 2, 3, 2]]}
  non_finite: {inputs: [{shape: [21], special: true}], smooth: false}
  empty: {inputs: [[2, 0, 3]]}
  large: {inputs: [[1, 256, 56, 56]], benchmark: true}

add mul:
  image: {inputs: [[2, 8, 3, 3], [2, 8, 3, 3]], aliasing: true}
  tails: {inputs: [[3, 19, 5], [3, 19, 5]], dtypes: [f32, bf16, f16, f64, s8, u8, i32, i64, bool]}
  channels: {inputs: [[2, 6, 3, 3], [6, 1, 1]], aliasing: true}
  both_broadcast: {inputs: [[4, 1, 3], [6, 1]]}
  scalar: {inputs: [[], [2, 300]]}
  non_finite: {inputs: [{shape: [21], special: true}, {shape: [21], special: true}], smooth: false}
  empty: {inputs: [[0, 3], [3]], unusual: true}
  large: {inputs: [[1, 256, 56, 56], [1, 256, 56, 56]], benchmark: true}
