// The paths of indexing that only sizes and views beyond the conformance cases' reach. Sums of
// small whole numbers are exact in any order.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

using enum DType;

/// Indices into an axis of this size, from both ends and in no simple order. With `skewed`, three
/// in four pick the same place.
Array picks(const Shape& shape, std::int64_t size, bool skewed = false) {
  std::vector<std::int64_t> values(shape.product());
  std::uint32_t state = 7;
  for (std::int64_t& value : values) {
    state = (state * 1664525) + 1013904223;
    value = skewed && state >> 30 != 0 ? 1 : ((state >> 8) % (2 * size)) - size;
  }
  return Array::from_values(shape, values);
}

TEST(Indexing, RowsMoveInEveryUnit) {
  const auto read = [](const Array& x, const Array& at) { return embedding(x, at); };
  const auto write = [](const Array& x, const Array& at, const Array& source) {
    return index_copy(x, at, source);
  };
  for (const std::int64_t width : {7, 6, 12, 24, 48}) {
    const Array x = scrambled({300, width}, s8);
    EXPECT_TRUE(is_like_cpu(0, read, x, picks({400}, 300)));
    EXPECT_TRUE(is_like_cpu(0, write, x, picks({400}, 300), scrambled({400, width}, s8)));
  }
}

TEST(Indexing, AnEmbeddingGradientSumsRareAndFrequentTokens) {
  for (const DType dtype : {f32, bf16}) {
    for (const std::int64_t width : {3, 16}) {
      for (const std::int64_t padding : {0, 1}) {
        const auto gradient = [&](const Array& grad, const Array& tokens) {
          return embedding_backward(grad, tokens, {500, width}, {.padding_index = padding});
        };
        EXPECT_TRUE(is_like_cpu(0, gradient, scrambled({3, 1500, width}, dtype),
                                picks({3, 1500}, 500, true)));
      }
    }
  }
}

TEST(Indexing, AnEmbeddingGradientScalesToAVocabulary) {
  const auto gradient = [](const Array& grad, const Array& tokens) {
    return embedding_backward(grad, tokens, {50000, 8});
  };
  EXPECT_TRUE(is_like_cpu(0, gradient, scrambled({16000, 8}), picks({16000}, 50000)));
}

TEST(Indexing, RunsOfEveryLengthMeetTheChunksInEveryWay) {
  std::vector<std::int64_t> at;
  for (std::int64_t row = 0; row < 70; ++row) at.insert(at.end(), row + 1, row);
  const auto add = [](const Array& x, const Array& indices, const Array& source) {
    return index_add(x, indices, source, {.axis = 1});
  };
  for (const DType dtype : {f32, f64, s8, i64}) {
    EXPECT_TRUE(is_like_cpu(0, add, scrambled({2, 70, 3}, dtype),
                            Array::from_values({std::ssize(at)}, at),
                            scrambled({2, std::ssize(at), 3}, dtype)));
  }
}

TEST(Indexing, EachLineOfAScatterIsSortedByItself) {
  for (const auto reduction : {ScatterReduction::none, ScatterReduction::add}) {
    for (const std::int64_t axis : {0, 1, 2}) {
      const auto write = [&](const Array& x, const Array& at, const Array& source) {
        return scatter(x, at, source, {.axis = axis, .reduction = reduction});
      };
      Shape shape = {3, 3, 3};
      shape[axis] = 600;
      EXPECT_TRUE(
          is_like_cpu(0, write, scrambled({5, 5, 5}), picks(shape, 5, true), scrambled(shape)));
    }
  }
}

TEST(Indexing, BroadcastIndicesPickWholeRows) {
  for (const auto reduction : {ScatterReduction::none, ScatterReduction::add}) {
    for (const Shape& shape : {Shape{200, 1}, Shape{1, 16}}) {
      const auto write = [&](const Array& x, const Array& at, const Array& source) {
        return scatter(x, at.broadcast_to({200, 16}), source, {.reduction = reduction});
      };
      EXPECT_TRUE(is_like_cpu(0, write, scrambled({9, 16}), picks(shape, 9), scrambled({200, 16})));
    }
  }
}

TEST(Indexing, SumsGiveTheSameBitsOnEveryRun) {
  const Device gpu{DeviceType::cuda};
  const Array grad = sin(scrambled({2000, 8})).to(gpu);
  const Array tokens = picks({2000}, 20, true).to(gpu);
  const auto gradient = [&] { return embedding_backward(grad, tokens, {20, 8}); };
  const Floats first = gradient().to_vector<float>();
  for (int run = 0; run < 3; ++run) EXPECT_TRUE(holds(gradient(), first));
}

}  // namespace
}  // namespace opweave::testing
