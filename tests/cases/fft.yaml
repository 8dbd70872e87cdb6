fft ifft irfft:
  rows: {inputs: [[2, 4, 6, 2]], aliasing: true}
  prime: {inputs: [[2, 37, 2]], options: {norm: ortho}, dtypes: [f32, f64]}
  two_axes: {inputs: [[6, 2, 5, 2]], options: {axes: [2, 0], norm: forward}, dtypes: [f32, bf16]}
  long: {inputs: [[257, 2]], options: {norm: ortho}, dtypes: [f32]}
  empty_batch: {inputs: [[0, 4, 2]], dtypes: [f32]}

fft ifft:
  one_point: {inputs: [[3, 1, 2]], dtypes: [f32]}
  frames: {inputs: [[256, 512, 2]], options: {norm: ortho}, benchmark: true}

irfft:
  frames: {inputs: [[256, 257, 2]], options: {norm: ortho}, benchmark: true}
  odd: {inputs: [[3, 4, 2]], options: {length: 7}, dtypes: [f32, f64]}
  one_point: {inputs: [[3, 1, 2]], options: {length: 1}, dtypes: [f32]}

rfft:
  rows: {inputs: [[2, 4, 12]], aliasing: true}
  prime: {inputs: [[2, 37]], options: {norm: ortho}, dtypes: [f32, f64]}
  two_axes: {inputs: [[6, 2, 5]], options: {axes: [2, 0], norm: forward}, dtypes: [f32, bf16]}
  long: {inputs: [[400]], options: {norm: ortho}, dtypes: [f32]}
  one_point: {inputs: [[3, 1]], dtypes: [f32]}
  empty_batch: {inputs: [[0, 4]], dtypes: [f32]}
  speech: {inputs: [[1000, 400]], options: {norm: ortho}, benchmark: true}
