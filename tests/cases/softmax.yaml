softmax log_softmax:
  last_axis: {inputs: [[2, 8, 3, 5]], aliasing: true}
  channels: {inputs: [[2, 19, 3, 3]], options: {axis: 1}, dtypes: [f32, bf16, f16, f64]}
  first_axis: {inputs: [[3, 70]], options: {axis: 0}}
  long: {inputs: [[2, 1101]], dtypes: [f32]}
  whole_packs: {inputs: [[2, 6, 16]], options: {axis: 1}, aliasing: true}
  odd_rows: {inputs: [[5, 43]], dtypes: [f16, bf16]}
  long_columns: {inputs: [[131, 3]], options: {axis: 0}, dtypes: [f32]}
  one_element: {inputs: [[4, 1]]}
  large_values: {inputs: [{shape: [3, 9], range: [900, 1000]}], smooth: false}
  masked: {inputs: [{shape: [2, 3], data: [-.inf, 1, 2, -.inf, -.inf, -.inf]}], smooth: false}
  non_finite: {inputs: [{shape: [6, 11], special: true}], smooth: false}
  empty: {inputs: [[3, 0]]}
  attention: {inputs: [[12, 128, 128]], benchmark: true}
  segmentation: {inputs: [[2, 21, 128, 128]], options: {axis: 1}, benchmark: true}
