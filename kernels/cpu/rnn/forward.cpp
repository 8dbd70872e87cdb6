// Each thread works on a Share of the layer (team.hpp). It multiplies the inputs of a chunk of time
// steps at once, which makes the GEMM tall enough to run at full speed and its result small enough
// to stay in L2. Each step then multiplies the hidden states, which it reads in place from the
// layer's result, and applies the cells. Rows are gathered through an indirection buffer, so a
// sequence that has ended costs no arithmetic.

#include "kernels/cpu/rnn/forward.hpp"

#include <numeric>

#include "kernels/cpu/rnn/team.hpp"
#include "kernels/cpu/simd/isa.hpp"

namespace opweave::kernels {
namespace {

constexpr std::int64_t kRowsInChunk = 120;

std::int64_t steps_in_chunk(std::int64_t steps, std::int64_t rows) {
  const std::int64_t chunks = ((steps - 1) / std::max<std::int64_t>(kRowsInChunk / rows, 1)) + 1;
  return ((steps - 1) / chunks) + 1;
}

}  // namespace

RecurrentForward::RecurrentForward(const RecurrentLayers& layers, SequenceStrides x,
                                   std::optional<SequenceStrides> result, int threads,
                                   bool may_wait)
    : layers_(layers),
      x_(x),
      result_(result),
      team_(layers, threads, may_wait),
      chunk_(steps_in_chunk(layers.steps, team_.most_rows())),
      offsets_(std::max(layers.input_size, layers.width())),
      zeros_(layers.units),
      cursor_(own_.add<std::int64_t>(1)),
      rows_(own_.add<const float*>(chunk_ * team_.most_rows())),
      from_input_(own_.add(chunk_ * team_.most_rows() * team_.row_stride())),
      from_state_(own_.add(team_.most_rows() * team_.row_stride())),
      cells_(own_.add(team_.most_rows() * team_.gate_stride())) {
  std::iota(offsets_.begin(), offsets_.end(), 0);
  for (int i = 0; i < std::min<std::int64_t>(layers.layers - (result ? 1 : 0), 2); ++i)
    between_[i] = workspace_.add(layers.plane());
  if (layers.cell == Cell::gru_reset_first) resets_ = workspace_.add(layers.batch * layers.width());
  shares_ = workspace_.add_bytes(team_.size(), own_.size());
}

class RecurrentForward::Layer {
 public:
  Layer(const RecurrentForward& forward, const RecurrentData& data, void* workspace,
        std::int64_t number)
      : f_(forward),
        r_(forward.layers_),
        team_(forward.team_),
        data_(data),
        workspace_(workspace),
        number_(number) {
    const SequenceStrides dense{r_.batch * r_.width(), r_.width()};
    const bool gives_result = number + 1 == r_.layers && f_.result_;
    input_ = number == 0 ? data.in.x : buffer_at(workspace, f_.between_[(number - 1) % 2]);
    input_strides_ = number == 0 ? f_.x_ : dense;
    result_ = gives_result ? data.result : buffer_at(workspace, f_.between_[number % 2]);
    result_strides_ = gives_result ? *f_.result_ : dense;
  }

  void run(RecurrentTeam::Member& member) const {
    member.each([&](const Share& share) { start(share); });
    for (std::int64_t step = 0; step < r_.steps; ++step) {
      member.each([&](const Share& share) {
        if (step % f_.chunk_ == 0) multiply_inputs(share, step);
        multiply_states(share, step);
      });
      if (r_.cell == Cell::gru_reset_first) {
        member.each([&](const Share& share) { apply(reset_units, share, step); });
        member.barrier();
        member.each([&](const Share& share) { multiply_resets(share, step); });
      }
      member.each([&](const Share& share) { run_step(share, step); });
      member.barrier();
    }
    member.each([&](const Share& share) { finish(share); });
  }

 private:
  template <class T = float>
  T* own(const Share& share, std::int64_t offset) const {
    return buffer_at<T>(workspace_, f_.shares_ + (share.number * f_.own_.size()) + offset);
  }
  /// The first row of `from_input_` that belongs to the current step.
  std::int64_t& cursor(const Share& share) const { return *own<std::int64_t>(share, f_.cursor_); }

  /// The index of this layer and direction in operands that are [layer][direction].
  std::int64_t pair(const Share& share) const {
    return (number_ * r_.directions) + share.direction;
  }
  std::int64_t state_at(const Share& share, std::int64_t n) const {
    return ((pair(share) * r_.batch) + n) * r_.units;
  }
  /// The hidden state of sequence `n` at `time`, or its initial state if `time` is -1.
  const float* hidden(const Share& share, std::int64_t time, std::int64_t n) const {
    if (time >= 0) return result(share, time, n);
    return data_.in.hidden != nullptr ? data_.in.hidden + state_at(share, n) : f_.zeros_.data();
  }
  const float* hidden_before(const Share& share, std::int64_t time, std::int64_t n) const {
    return hidden(share, r_.time_before(share.direction, time, data_.lengths[n]), n);
  }
  float* result(const Share& share, std::int64_t time, std::int64_t n) const {
    return result_ + result_strides_.at(time, n) + (share.direction * r_.units);
  }
  float* reset(const Share& share, std::int64_t n) const {
    return buffer_at(workspace_, f_.resets_) + (((share.direction * r_.batch) + n) * r_.units);
  }
  /// `cell` and `trace` point at the share's first unit.
  float* cell(const Share& share, std::int64_t n) const {
    if (r_.cell == Cell::gru_reset_first) return reset(share, n) + share.first_unit;
    return own(share, f_.cells_) + ((n - share.first_row) * team_.gate_stride());
  }
  float* trace(const Share& share, std::int64_t time, std::int64_t n) const {
    return moved(data_.trace, (number_ * r_.planes * r_.plane()) +
                                  (((time * r_.batch) + n) * r_.width()) +
                                  (share.direction * r_.units) + share.first_unit);
  }

  /// Fills the indirection buffer with `row_of(time, n)` for each active sequence of each of these
  /// steps.
  template <class RowOf>
  std::span<const float*> gather(const Share& share, std::int64_t first, std::int64_t end,
                                 const RowOf& row_of) const {
    const auto** const rows = own<const float*>(share, f_.rows_);
    std::size_t count = 0;
    for (std::int64_t step = first; step < end; ++step) {
      const std::int64_t time = r_.time_of(share.direction, step);
      for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
        if (time < data_.lengths[n]) rows[count++] = row_of(time, n);
      }
    }
    return {rows, count};
  }

  void start(const Share& share) const {
    for (std::int64_t n = share.first_row; r_.cell == Cell::lstm && n < share.end_row; ++n) {
      copy_or_zero(moved(data_.in.cell, state_at(share, n) + share.first_unit), share.units(),
                   cell(share, n));
    }
  }

  void multiply_inputs(const Share& share, std::int64_t step) const {
    const std::int64_t depth = r_.inputs_of(number_);
    const std::int64_t size = r_.gates * team_.padded_units() * depth;
    const float* const weights =
        number_ == 0 ? data_.in.weights + (share.direction * size)
                     : data_.in.later_weights + ((pair(share) - r_.directions) * size);
    const auto rows = gather(
        share, step, std::min(step + f_.chunk_, r_.steps),
        [&](std::int64_t time, std::int64_t n) { return input_ + input_strides_.at(time, n); });
    team_.multiply({rows, std::span(f_.offsets_).first(depth), weights, depth,
                    moved(data_.in.bias, pair(share) * r_.gates * r_.units),
                    own(share, f_.from_input_), r_.gates},
                   share, false);
    cursor(share) = 0;
  }

  void multiply_gates(const Share& share, std::int64_t step, std::span<const float*> rows,
                      std::int64_t first_gate, std::int64_t gates) const {
    const std::int64_t matrix = (pair(share) * r_.gates) + first_gate;
    team_.multiply({rows, std::span(f_.offsets_).first(r_.units),
                    data_.in.recurrent_weights + (matrix * team_.padded_units() * r_.units),
                    r_.units, moved(data_.in.recurrent_bias, matrix * r_.units),
                    own(share, f_.from_state_) + (first_gate * team_.gate_stride()), gates},
                   share, step % 2 != 0);
  }

  void multiply_states(const Share& share, std::int64_t step) const {
    const auto rows = gather(share, step, step + 1, [&](std::int64_t time, std::int64_t n) {
      // Other cores have just written most of the state, and the result is in no cache yet.
      const float* const before = hidden_before(share, time, n);
      for (std::int64_t i = 0; i < r_.units; i += kFloatsInLine) __builtin_prefetch(before + i);
      for (std::int64_t i = share.first_unit; i < share.end_unit; i += kFloatsInLine)
        __builtin_prefetch(result(share, time, n) + i, 1);
      return before;
    });
    multiply_gates(share, step, rows, 0, r_.direct_gates());
  }

  void multiply_resets(const Share& share, std::int64_t step) const {
    const auto rows = gather(share, step, step + 1, [&](std::int64_t /*time*/, std::int64_t n) {
      return reset(share, n);
    });
    multiply_gates(share, step, rows, 2, 1);
  }

  /// Applies a cell function to each sequence that is active in this step, and returns their
  /// number.
  std::int64_t apply(decltype(forward_units)& function, const Share& share,
                     std::int64_t step) const {
    const std::int64_t time = r_.time_of(share.direction, step);
    std::int64_t row = 0;
    for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
      if (time >= data_.lengths[n]) continue;
      function(
          r_,
          {.from_input = own(share, f_.from_input_) + ((cursor(share) + row) * team_.row_stride()),
           .from_state = own(share, f_.from_state_) + (row * team_.row_stride()),
           .gate_stride = team_.gate_stride(),
           .before = hidden_before(share, time, n) + share.first_unit,
           .cell = cell(share, n),
           .peepholes = moved(data_.in.peepholes, (pair(share) * 3 * r_.units) + share.first_unit),
           .hidden = result(share, time, n) + share.first_unit,
           .trace = trace(share, time, n)},
          share.units());
      ++row;
    }
    return row;
  }

  void run_step(const Share& share, std::int64_t step) const {
    const std::int64_t rows = apply(forward_units, share, step);
    cursor(share) += rows;
    const std::int64_t time = r_.time_of(share.direction, step);
    for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
      if (time < data_.lengths[n]) continue;
      std::fill_n(result(share, time, n) + share.first_unit, share.units(), 0.0F);
      for (std::int64_t plane = 0; data_.trace != nullptr && plane < r_.planes; ++plane)
        std::fill_n(trace(share, time, n) + (plane * r_.plane()), share.units(), 0.0F);
    }
  }

  void finish(const Share& share) const {
    for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
      const std::int64_t length = data_.lengths[n];
      const std::int64_t last = r_.is_reversed(share.direction) && length > 0 ? 0 : length - 1;
      const std::int64_t at = state_at(share, n) + share.first_unit;
      if (data_.last_hidden != nullptr)
        copy_or_zero(hidden(share, last, n) + share.first_unit, share.units(),
                     data_.last_hidden + at);
      if (data_.last_cell != nullptr)
        std::copy_n(cell(share, n), share.units(), data_.last_cell + at);
    }
  }

  const RecurrentForward& f_;
  const RecurrentLayers& r_;
  const RecurrentTeam& team_;
  const RecurrentData& data_;
  void* workspace_;
  std::int64_t number_;
  const float* input_;
  SequenceStrides input_strides_;
  float* result_;
  SequenceStrides result_strides_;
};

void RecurrentForward::run(const RecurrentData& data, void* workspace) const {
  for (std::int64_t number = 0; number < layers_.layers; ++number) {
    const Layer layer(*this, data, workspace, number);
    team_.run([&](RecurrentTeam::Member& member) { layer.run(member); });
  }
}

}  // namespace opweave::kernels
