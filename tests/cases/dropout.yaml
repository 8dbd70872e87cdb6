dropout:
  image: {inputs: [[2, 8, 3, 5]], options: {probability: 0.3, seed: 7, offset: 11}, aliasing: true}
  tail: {inputs: [[3, 17]], options: {seed: -1234567890123}, dtypes: [f32, bf16, f16, f64]}
  long: {inputs: [[1, 1301]], options: {probability: 0.9, seed: 3}, dtypes: [f32, bf16]}
  counter_carries: {inputs: [[70]], options: {offset: 4294967291}, dtypes: [f32]}
  counter_wraps: {inputs: [[70]], options: {offset: -5}, dtypes: [f32]}
  keeps_all: {inputs: [[2, 5]], options: {probability: 0}}
  drops_all: {inputs: [[2, 5]], options: {probability: 1}}
  scalar: {inputs: [[]], options: {probability: 0.25}}
  non_finite: {inputs: [{shape: [3, 4], special: true}], smooth: false}
  empty: {inputs: [[2, 0, 3]]}
  activations: {inputs: [[8, 128, 768]], options: {probability: 0.1}, benchmark: true}
