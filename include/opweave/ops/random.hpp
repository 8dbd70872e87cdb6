#pragma once

#include <optional>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Random numbers from a seed and an offset. Changing those, or a distribution's parameters, builds
/// no new plan.
///
/// The source is the stream of 32-bit words that `dropout` uses: word `i` is word `i % 4` of
/// Philox4x32-10 with the key `seed` and the counter `offset + i / 4`. Elements take their words in
/// row-major order, so a result is the same, up to rounding, for any layout, thread count and
/// device. Where an element takes two words, they are one 64-bit number with the low word first.
///
/// A call without a seed gets a new one each time. In an engine it gets the run's seed, or a new
/// one in each run that has none. Such calls in one graph are independent of each other. A run's
/// seed is added to that of a call that has one.
namespace opweave {

/// How far to advance `offset` after drawing `elements` values, for independent next ones.
constexpr std::int64_t random_advance(std::int64_t elements) {
  return (elements / 2) + (elements % 2);
}

struct RandomUniformOptions {
  Shape shape = {};
  /// A floating dtype.
  DType dtype = DType::f32;
  /// Finite, and `low` is at most `high`.
  double low = 0;
  double high = 1;
  std::optional<std::int64_t> seed = {};
  std::int64_t offset = 0;
};

/// `low + (high - low) * u`, where `u` is below 1 and has the top 24 bits of one word, or for f64
/// the top 53 bits of two. A value that would round to `high` becomes `low`.
Array random_uniform(const RandomUniformOptions& options, const Output& out = {});

struct RandomNormalOptions {
  Shape shape = {};
  /// A floating dtype.
  DType dtype = DType::f32;
  double mean = 0;
  /// The standard deviation, which must not be negative.
  double std = 1;
  std::optional<std::int64_t> seed = {};
  std::int64_t offset = 0;
};

/// Normal values by the Box-Muller transform. With `u` and `v` as elements `2i` and `2i + 1` of
/// `random_uniform`, those elements are `sqrt(-2 log(1 - u))` times the cosine and the sine of
/// `2 pi v`, times `std`, plus `mean`.
Array random_normal(const RandomNormalOptions& options, const Output& out = {});

struct RandomIntegersOptions {
  Shape shape = {};
  /// An integer dtype or bool. It must hold `low` and `high - 1`.
  DType dtype = DType::i64;
  std::int64_t low = 0;
  std::int64_t high = 2;
  std::optional<std::int64_t> seed = {};
  std::int64_t offset = 0;
};

/// Integers from `low` up to but without `high`: `low + floor((high - low) * n / 2^64)` for the
/// number `n` in two words.
Array random_integers(const RandomIntegersOptions& options, const Output& out = {});

struct RandomPermutationOptions {
  std::int64_t size = 0;
  std::optional<std::int64_t> seed = {};
  std::int64_t offset = 0;
};

/// The i64 numbers below `size` in a random order: the one that sorts numbers of two words each.
Array random_permutation(const RandomPermutationOptions& options, const Output& out = {});

struct RandomCategoricalOptions {
  /// How many classes to draw for each row, with replacement.
  std::int64_t samples = 1;
  std::optional<std::int64_t> seed = {};
  std::int64_t offset = 0;
};

/// Draws i64 classes [..., samples] with probabilities in proportion to `weights` [..., classes].
/// Each is the first class at which the row's running sum exceeds `u` times its total, with `u` as
/// for a uniform f64. For logits, take their softmax first.
///
/// It is an error if a weight is negative or not finite, or if a row's weights are all zero: before
/// anything is written on the CPU, and at the next read, wait or call on a GPU.
Array random_categorical(const Array& weights, const RandomCategoricalOptions& options = {},
                         const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
