grid_sample:
  linear: {inputs: [[2, 4, 4, 5], {shape: [2, 4, 3, 2], range: [-1.2, 1.2]}], aliasing: true}
  border: {inputs: [[1, 19, 3, 4], [1, 2, 5, 2]], options: {padding: border, align_corners: true}, dtypes: [f32, f64]}
  reflection: {inputs: [[1, 2, 3, 4], {shape: [1, 5, 5, 2], range: [-5, 5]}], options: {padding: reflection}, dtypes: [f32]}
  nearest: {inputs: [[1, 2, 3, 4], [1, 5, 5, 2]], options: {mode: nearest}, dtypes: [f32]}
  cubic: {inputs: [[1, 2, 5, 4], {shape: [1, 3, 5, 2], range: [-1.3, 1.3]}], options: {mode: cubic}, dtypes: [f32]}
  cubic_reflection:
    inputs: [[1, 2, 5, 4], [1, 3, 5, 2]]
    options: {mode: cubic, padding: reflection, align_corners: true}
    dtypes: [f32]
  volume: {inputs: [[2, 2, 3, 2, 4], {shape: [2, 2, 3, 2, 3], range: [-1.2, 1.2]}], dtypes: [f32]}
  f32_grid: {inputs: [[1, 2, 4, 5], {shape: [1, 4, 3, 2], dtype: f32, range: [-1, 1]}], dtypes: [bf16]}
  one_pixel: {inputs: [[1, 2, 1, 1], [1, 2, 2, 2]], options: {padding: reflection, align_corners: true}, dtypes: [f32]}
  empty_batch: {inputs: [[0, 2, 3, 3], [0, 2, 2, 2]], dtypes: [f32]}
  flow: {inputs: [[4, 32, 64, 64], {shape: [4, 64, 64, 2], range: [-1, 1]}], benchmark: true}

roi_align:
  average:
    inputs:
      - [2, 4, 6, 7]
      - {shape: [3, 4], data: [0.5, 1, 5.25, 4, -2, -1.5, 3, 2.75, 2, 3.25, 9, 8]}
      - {shape: [3], dtype: i64, data: [1, 0, 1]}
    options: {size: [2, 3]}
    aliasing: true
  scaled:
    inputs: [[1, 19, 5, 5], {shape: [2, 4], data: [1, 1.5, 8, 9, 4, 4, 4.5, 4.25]}, {shape: [2], dtype: i32, data: [0]}]
    options: {size: 2, scale: 0.5, samples: 2, aligned: false}
    dtypes: [f32, f64]
  max:
    inputs: [[1, 2, 5, 5], {shape: [1, 4], dtype: f32, data: [0.75, 1, 4.25, 4.5]}, {shape: [1], dtype: i64, data: [0]}]
    options: {size: 2, samples: 2, mode: max}
    dtypes: [f32, f16]
  max_term:
    inputs: [[1, 2, 5, 5], {shape: [1, 4], data: [0.75, 1, 4.25, 4.5]}, {shape: [1], dtype: i64, data: [0]}]
    options: {size: 2, samples: 2, mode: max_term}
    dtypes: [f32]
  no_boxes: {inputs: [[1, 2, 3, 3], [0, 4], {shape: [0], dtype: i64}], dtypes: [f32]}
  proposals:
    inputs:
      - [1, 64, 50, 50]
      - {shape: [200, 4], data: [1, 2, 20.5, 30, 10.25, 5, 45, 40.5, 30, 30, 41, 48]}
      - {shape: [200], dtype: i64, data: [0]}
    options: {size: 7, samples: 2}
    benchmark: true

nms_padded:
  classes:
    inputs: [{shape: [2, 1, 6, 4], data: [0, 0, 4, 4, 1, 0, 5, 4, 0, 0, 2, 2, 6, 6, 8, 9, 6, 7, 8, 9, 3, 3, 7, 7]}, [2, 4, 6]]
    aliasing: true
  limits:
    inputs: [{shape: [70, 4], range: [0, 9]}, [70]]
    options: {iou_threshold: 0.125, score_threshold: -1, max_boxes: 40}
    dtypes: [f32, f64]
  ties: {inputs: [{shape: [5, 4], data: [0, 0, 2, 2, 0, 0, 2, 1]}, {shape: [5], data: [1, 1, .nan]}], dtypes: [f32]}
  no_boxes: {inputs: [[0, 4], [0]], dtypes: [f32]}
  candidates: {inputs: [{shape: [2000, 4], range: [0, 640]}, [2000]], options: {max_boxes: 300}, benchmark: true}
