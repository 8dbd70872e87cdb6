// The operators that ONNX Runtime's optimizers make of a BERT-like model's embeddings and of its
// attention with the projections.

#include "operators/heads.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave::onnx {
namespace {

/// Its second output is each sequence's number of tokens, and its third the sum before the norm.
Results embed_and_normalize(const Call& c) {
  enum : std::uint8_t {
    kTokens,
    kSegments,
    kOfTokens,
    kOfPositions,
    kOfSegments,
    kScale,
    kBias,
    kMask,
    kPositions,
  };
  const Sizes shape = sizes_of(c.ranked(kTokens, 2, 2));
  const Array places = c.has(kPositions) ? c[kPositions] : positions(shape[1]);
  Array total = add(embedding(c[kOfTokens], c[kTokens]), embedding(c[kOfPositions], places));
  if (c.has(kSegments)) total = add(total, embedding(c[kOfSegments], c[kSegments]));
  const Array counts = c.has(kMask)
                           ? sum(equal(c[kMask], scalar_like(c[kMask], 1)).astype(DType::i32), {1})
                           : broadcast_to(scalar(0), shape.first(1));
  return {layer_norm(total, c[kScale], c[kBias], {-1, c.real("epsilon", 1e-12F)}),
          as(counts, DType::i32), total};
}

/// It projects, and leaves the rest to MultiHeadAttention's converter. Its past and present hold
/// the keys and the values in one array.
Results project_and_attend(const Call& c) {
  enum : std::uint8_t { kX, kWeights, kBias, kMask, kPast, kScoresBias, kPastLength };
  if (c.flag("do_rotary")) refuse("do_rotary");
  if (c.flag("past_present_share_buffer") || c.has(kPastLength))
    refuse("past_present_share_buffer");
  if (c.has(kMask) && c[kMask].rank() == 4) refuse("a mask of four axes");
  const Array all =
      linear(c.ranked(kX, 3, 3), c.ranked(kWeights, 2, 2).transpose(), c.optional(kBias));
  const std::int64_t third = sizes_of(all)[2].fix() / 3;
  const Integers widths = c.find<Integers>("qkv_hidden_sizes").value_or(Integers(3, third));
  expect_count("qkv_hidden_sizes", widths.size(), 3);
  Results inputs;
  for (std::int64_t start = 0; const std::int64_t width : widths) {
    inputs.push_back(all.slice(2, {start, start + bounded("qkv_hidden_sizes", width, 1)}));
    start += width;
  }
  inputs.insert(inputs.end(), {Array(), c.optional(kMask), c.optional(kScoresBias)});
  if (c.has(kPast))
    inputs.insert(inputs.end(), {c.ranked(kPast, 5, 5).index(0, 0), c[kPast].index(0, 1)});
  const Results results = operators().at("com.microsoft.MultiHeadAttention")(
      {c.opset, c.attributes, inputs, c.outputs, c.scope});
  if (!c.wants(1)) return {results[0]};
  return {results[0], stacked({results[1], results[2]}, 0)};
}

}  // namespace

Converters microsoft_encoder_operators() {
  return {{"com.microsoft.Attention", project_and_attend},
          {"com.microsoft.EmbedLayerNormalization", embed_and_normalize}};
}

}  // namespace opweave::onnx
