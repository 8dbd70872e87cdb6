// A warp looks at a few adjacent rows, and computes each irregular one by itself. Its lanes share
// the keys to compute scores, and then share the columns to sum the keys' or values' rows.

#include "kernels/cuda/attention/vendor_passes.cuh"
#include "kernels/cuda/threads/combine.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda::vendor_attention {
namespace {

/// More would make the look at regular rows cheaper, and a run of irregular ones slower.
constexpr int kRowsForEachWarp = 8;
constexpr int kColumnsForEachLane = kWidestHead / kWarpSize;
/// A log-sum-exp that makes every weight zero. It stays finite when cuDNN scales it by log2(e).
constexpr float kSilencingLogSumExp = 1e38F;

__device__ int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }

/// NaN does not count: its gradients are NaN whoever computes them.
__device__ bool is_huge(float log_sum_exp) {
  return std::abs(log_sum_exp) > kLargestRegularLogSumExp;
}

/// A row of a Stack.
struct Line {
  __device__ float operator[](std::int64_t column) const {
    return load_float(stack.data, stack.element, offset + (column * stack.strides[3]));
  }
  /// Does nothing if the stack is absent.
  __device__ void set(std::int64_t column, float value, bool accumulate = false) const {
    if (stack.data != nullptr)
      store_float(stack.data, stack.element, offset + (column * stack.strides[3]), value,
                  accumulate);
  }

  const Stack& stack;
  std::int64_t offset;
};

__device__ float dot(const Line& a, const Line& b, std::int64_t size, float scale_of_a = 1) {
  float sum = 0;
  for (std::int64_t i = 0; i < size; ++i) sum += a[i] * scale_of_a * b[i];
  return sum;
}

/// A weighted sum of lines, with its columns spread over a warp.
struct LineSum {
  /// Each lane gives a weight, and `line_of(i)` is the line for that of lane `i`. Lines with a
  /// weight of zero are not read.
  template <class LineOf>
  __device__ void add(float own_weight, std::int64_t size, const LineOf& line_of) {
    if (combine_in_warp(own_weight != 0 ? 1 : 0, Plus()) == 0) return;
    for (int i = 0; i < kWarpSize; ++i) {
      const float weight = __shfl_sync(~0U, own_weight, i);
      if (weight == 0) continue;
      const Line line = line_of(i);
#pragma unroll
      for (int j = 0; j < kColumnsForEachLane; ++j) {
        if (const int column = (j * kWarpSize) + lane(); column < size)
          sums[j] += weight * line[column];
      }
    }
  }

  __device__ void store(const Line& to, std::int64_t size, bool accumulate = false) const {
#pragma unroll
    for (int j = 0; j < kColumnsForEachLane; ++j) {
      if (const int column = (j * kWarpSize) + lane(); column < size)
        to.set(column, sums[j], accumulate);
    }
  }

  float sums[kColumnsForEachLane] = {};
};

/// One query.
struct Row {
  /// `number` counts the queries of all heads and sequences.
  __device__ Row(const Call& c, std::int64_t number)
      : call(c),
        number(number),
        query(number % c.sequences.band.queries),
        head(number / c.sequences.band.queries % c.heads),
        batch(number / c.sequences.band.queries / c.heads),
        key_head(head / (c.heads / c.key_heads)) {
    const AttentionBand band = band_of(c.sequences, batch);
    first_key = band.first_key(query);
    end_key = band.end_key(query);
  }

  __device__ Line of(const Stack& stack) const { return {stack, stack.offset(batch, head, query)}; }
  __device__ Line of_key(const Stack& stack, std::int64_t key) const {
    return {stack, stack.offset(batch, key_head, key)};
  }

  __device__ float score(std::int64_t key) const {
    if (key < first_key || key >= end_key) return -kInfinity;
    const float added = added_by(call.mask, of(call.mask).offset, key);
    if (added == -kInfinity) return added;
    const AttentionRules& rules = call.rules;
    const float product =
        dot(of(call.query), of_key(call.key, key), call.head_size, rules.query_scale);
    return __fmul_rn(product, rules.product_scale) + added;
  }

  /// The largest score, and the sum of exp(score - largest), which is 0 if all scores are -inf.
  /// The whole warp takes part.
  __device__ void normalize(float& largest, float& sum) const {
    largest = -kInfinity;
    for (std::int64_t key = first_key + lane(); key < end_key; key += kWarpSize)
      largest = std::fmax(largest, score(key));
    largest = combine_in_warp(largest, [](float a, float b) { return std::fmax(a, b); });
    sum = 0;
    for (std::int64_t key = first_key + lane(); key < end_key; key += kWarpSize) {
      if (const float s = score(key); s != -kInfinity) sum += std::exp(s - largest);
    }
    sum = combine_in_warp(sum, Plus());
  }

  /// What dropout multiplies a weight by.
  __device__ float kept(std::int64_t key) const {
    return call.kept.data == nullptr ? 1 : of(call.kept)[key] * call.dropout_scale;
  }

  __device__ float weight(const Call::RowSummary& summary, std::int64_t key) const {
    return std::exp(score(key) - summary.largest_score) * summary.normalizer;
  }

  __device__ float score_gradient(const Call::RowSummary& summary, std::int64_t key) const {
    const float w = weight(summary, key);
    if (w == 0) return 0;
    const float through = dot(of(call.grad), of_key(call.value, key), call.value_size);
    return w * ((through * kept(key)) - summary.mean);
  }

  const Call& call;
  std::int64_t number, query, head, batch, key_head;
  std::int64_t first_key = 0;
  std::int64_t end_key = 0;
};

OW_HOST_DEVICE std::int64_t query_count(const Call& c) {
  return c.sequences.batch * c.heads * c.sequences.band.queries;
}

OW_HOST_DEVICE std::int64_t key_count(const Call& c) {
  return c.sequences.batch * c.key_heads * c.sequences.band.length;
}

/// Visits the numbers below `count` that belong to this warp and for which `is_due` holds. One lane
/// asks about each, and the whole warp visits it.
template <class IsDue, class Visit>
__device__ void visit_in_warp(std::int64_t count, const IsDue& is_due, const Visit& visit) {
  const std::int64_t first = global_thread() / kWarpSize * kRowsForEachWarp;
  const bool asks = lane() < kRowsForEachWarp && first + lane() < count;
  const int due = combine_in_warp(asks && is_due(first + lane()) ? 1 << lane() : 0, Plus());
  for (int i = 0; i < kRowsForEachWarp; ++i) {
    if ((due >> i & 1) != 0) visit(first + i);
  }
}

void launch_warps(void (*kernel)(Call), std::int64_t rows, StreamHandle stream, const Call& call) {
  launch_each(kernel, ceil_div(rows, kRowsForEachWarp) * kWarpSize, stream, call);
}

__global__ void repair_result_rows(const __grid_constant__ Call call) {
  const auto delivers_or_doubts = [&](std::int64_t number) {
    const Row row(call, number);
    const float theirs = row.of(call.statistics)[0];
    // Exactly 0 is one of the things that cuDNN might give for a hidden row.
    if (row.first_key >= row.end_key || std::isnan(theirs) || is_huge(theirs) || theirs == 0)
      return true;
    row.of(call.log_sum_exp).set(0, theirs);
    return false;
  };
  visit_in_warp(query_count(call), delivers_or_doubts, [&](std::int64_t number) {
    const Row row(call, number);
    float largest = 0;
    float sum = 0;
    row.normalize(largest, sum);
    if (lane() == 0) row.of(call.log_sum_exp).set(0, largest + std::log(sum));
    const Call::RowSummary summary{largest, call.rules.normalizer(sum), 0};
    LineSum result;
    if (sum > 0) {
      for (std::int64_t first = row.first_key; first < row.end_key; first += kWarpSize) {
        const std::int64_t key = first + lane();
        result.add(key < row.end_key ? row.weight(summary, key) * row.kept(key) : 0,
                   call.value_size, [&](int i) { return row.of_key(call.value, first + i); });
      }
    } else {
      for (float& column : result.sums) column = summary.normalizer;
    }
    result.store(row.of(call.result), call.value_size);
  });
}

__global__ void write_statistics(const __grid_constant__ Call call) {
  const std::int64_t thread = global_thread();
  if (thread < call.sequences.batch * call.key_heads) call.has_irregular_rows[thread] = 0;
  const std::int64_t query = thread % call.padded_queries;
  const std::int64_t head = thread / call.padded_queries % call.heads;
  const std::int64_t batch = thread / call.padded_queries / call.heads;
  if (batch >= call.sequences.batch) return;
  const float saved = query < call.sequences.band.queries
                          ? Line{call.log_sum_exp, call.log_sum_exp.offset(batch, head, query)}[0]
                          : kInfinity;
  static_cast<float*>(call.statistics.data)[thread] = is_huge(saved) ? kSilencingLogSumExp : saved;
}

/// Writes the irregular rows' summaries, and their gradients for the query and the scores.
__global__ void repair_query_rows(const __grid_constant__ Call call) {
  const auto is_irregular = [&](std::int64_t number) {
    return is_huge(Row(call, number).of(call.log_sum_exp)[0]);
  };
  visit_in_warp(query_count(call), is_irregular, [&](std::int64_t number) {
    const Row row(call, number);
    Call::RowSummary summary = {};
    int nonzeros = 0;
    for (int column = lane(); column < call.value_size; column += kWarpSize) {
      nonzeros += row.of(call.grad)[column] != 0 ? 1 : 0;
      summary.mean += row.of(call.grad)[column] * row.of(call.result)[column];
    }
    summary.mean = combine_in_warp(summary.mean, Plus());
    // Padding's rows usually have no gradient, and then cost nothing more.
    float sum = 0;
    if (combine_in_warp(nonzeros, Plus()) > 0) row.normalize(summary.largest_score, sum);
    summary.normalizer = sum == 0 ? 0 : 1 / sum;
    if (lane() == 0) call.summaries[number] = summary;
    if (lane() == 0 && sum != 0)
      atomicExch(&call.has_irregular_rows[(row.batch * call.key_heads) + row.key_head], 1);

    LineSum gradient;
    for (std::int64_t first = row.first_key; sum != 0 && first < row.end_key; first += kWarpSize) {
      const std::int64_t key = first + lane();
      const float of_score = key < row.end_key ? row.score_gradient(summary, key) : 0;
      if (key < row.end_key) row.of(call.grad_scores).set(key, of_score);
      gradient.add(of_score * call.rules.scale(), call.head_size,
                   [&](int i) { return row.of_key(call.key, first + i); });
    }
    gradient.store(row.of(call.grad_query), call.head_size);
  });
}

/// Adds the irregular rows' gradients to those of each key and value.
__global__ void repair_key_rows(const __grid_constant__ Call call) {
  const std::int64_t keys = call.sequences.band.length;
  const std::int64_t rows = call.heads / call.key_heads * call.sequences.band.queries;
  const auto is_seen = [&](std::int64_t number) {
    return call.has_irregular_rows[number / keys] != 0;
  };
  visit_in_warp(key_count(call), is_seen, [&](std::int64_t number) {
    const std::int64_t key = number % keys;
    const std::int64_t begin = number / keys * rows;
    LineSum for_key;
    LineSum for_value;
    for (std::int64_t first = begin; first < begin + rows; first += kWarpSize) {
      float of_score = 0;
      float weight = 0;
      if (first + lane() < begin + rows) {
        const Row row(call, first + lane());
        if (is_huge(row.of(call.log_sum_exp)[0]) && call.summaries[row.number].normalizer != 0) {
          of_score = row.score_gradient(call.summaries[row.number], key);
          weight = row.weight(call.summaries[row.number], key) * row.kept(key);
        }
      }
      for_key.add(of_score * call.rules.scale(), call.head_size,
                  [&](int i) { return Row(call, first + i).of(call.query); });
      for_value.add(weight, call.value_size,
                    [&](int i) { return Row(call, first + i).of(call.grad); });
    }
    const Row any(call, begin);
    for_key.store(any.of_key(call.grad_key, key), call.head_size, true);
    for_value.store(any.of_key(call.grad_value, key), call.value_size, true);
  });
}

}  // namespace

void repair_results(const Call& call, StreamHandle stream) {
  launch_warps(repair_result_rows, query_count(call), stream, call);
}

void hide_irregular_rows(const Call& call, StreamHandle stream) {
  launch_each(write_statistics, call.sequences.batch * call.heads * call.padded_queries, stream,
              call);
}

void repair_gradients(const Call& call, StreamHandle stream) {
  launch_warps(repair_query_rows, query_count(call), stream, call);
  launch_warps(repair_key_rows, key_count(call), stream, call);
}

}  // namespace opweave::kernels::cuda::vendor_attention
