random_uniform random_normal:
  image: {options: {shape: [2, 8, 3, 5], seed: 7, offset: 11}, aliasing: true}
  tail: {options: {shape: [3, 17], seed: -1234567890123}, dtypes: [f32, bf16, f16, f64]}
  counter_carries: {options: {shape: [1301], seed: 1, offset: 4294967291}, dtypes: [f32]}
  scalar: {options: {shape: [], seed: 2}, dtypes: [f32]}
  empty: {options: {shape: [2, 0], seed: 2}, dtypes: [f32]}
  large: {options: {shape: [1024, 1024], seed: 1}, benchmark: true}

random_uniform:
  range: {options: {shape: [70], low: -3, high: 5.5, seed: 3}}

random_normal:
  moments: {options: {shape: [71], mean: -3, std: 0.25, seed: 3}}

random_integers:
  image: {options: {shape: [2, 8, 3, 5], low: -5, high: 90, seed: 7, offset: 11}, dtypes: [i64, i32, s8], aliasing: true}
  coins: {options: {shape: [3, 17], seed: 1}, dtypes: [bool, u8]}
  wide: {options: {shape: [9], low: -9000000000000000000, high: 9000000000000000000, seed: 2}, dtypes: [i64]}
  empty: {options: {shape: [0], seed: 2}, dtypes: [i64]}
  large: {options: {shape: [1024, 1024], high: 1000, seed: 1}, dtypes: [i64], benchmark: true}

random_permutation:
  short: {options: {size: 8, seed: 7, offset: 11}, dtypes: [i64], aliasing: true}
  long: {options: {size: 1301, seed: 1}, dtypes: [i64]}
  empty: {options: {size: 0, seed: 1}, dtypes: [i64]}
  large: {options: {size: 262144, seed: 1}, dtypes: [i64], benchmark: true}

random_categorical:
  rows: {inputs: [{shape: [2, 4, 9], range: [0.1, 2]}], options: {samples: 3, seed: 7, offset: 11}, aliasing: true}
  zeros: {inputs: [{shape: [7], data: [0, 0, 1, 0, 3, 0, 0]}], options: {samples: 70, seed: 1}, dtypes: [f32, f64]}
  one_class: {inputs: [{shape: [3, 1], data: [2]}], options: {seed: 1}, dtypes: [f32]}
  vocabulary: {inputs: [{shape: [16, 50257], range: [0, 1]}], options: {seed: 1}, benchmark: true}
