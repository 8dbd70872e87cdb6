// Each layer takes two phases. `Steps` goes back through time and stores the gates' gradients in
// the slots of every position, with zeros past a sequence's end. `Sums` then computes the gradients
// of the input and of the weights as large GEMMs of those slots, and those of the biases and
// peepholes as their sums.

#include "kernels/cpu/rnn/backward.hpp"

#include <numeric>

#include "kernels/cpu/movement/move.hpp"
#include "kernels/cpu/rnn/team.hpp"

namespace opweave::kernels {
namespace {

/// Positions that are transposed together.
constexpr std::int64_t kBand = 32;

Sliding matrix_rows(std::int64_t rows, std::int64_t stride) {
  return {.down = {}, .across = {.input = rows, .output = rows, .stride = stride}};
}

void append_run(std::vector<std::int32_t>& offsets, std::int64_t first, std::int64_t count) {
  offsets.resize(offsets.size() + count);
  std::iota(offsets.end() - count, offsets.end(), static_cast<std::int32_t>(first));
}

float sum_of(const float* terms, std::int64_t count) {
  constexpr std::int64_t kChains = 8;
  double sums[kChains] = {};
  std::int64_t i = 0;
  for (; i + kChains <= count; i += kChains) {
    for (std::int64_t chain = 0; chain < kChains; ++chain) sums[chain] += terms[i + chain];
  }
  return static_cast<float>(
      std::accumulate(terms + i, terms + count, std::accumulate(sums, sums + kChains, 0.0)));
}

}  // namespace

RecurrentBackward::RecurrentBackward(const RecurrentLayers& layers, int threads, bool may_wait)
    : layers_(layers),
      threads_(threads),
      team_(layers, threads, may_wait),
      for_recurrent_weights_(over_positions(layers.units, layers.units)),
      rows_(own_.add<const float*>(team_.most_rows())),
      from_weights_(own_.add(team_.most_rows() * team_.row_stride())),
      grad_hidden_(own_.add(team_.most_rows() * team_.gate_stride())),
      grad_cell_(own_.add(team_.most_rows() * team_.gate_stride())) {
  for (std::int64_t gate = 0; gate < layers.gates; ++gate)
    append_run(offsets_, layers.recurrent_slot(gate) * layers.units, layers.units);
  std::int64_t gemm_bytes = for_recurrent_weights_.workspace();
  for (std::int64_t layer = 0; layer < std::min<std::int64_t>(layers.layers, 2); ++layer) {
    inputs_.push_back(input_gemms(layers.inputs_of(layer)));
    gemm_bytes = std::max(
        {gemm_bytes, inputs_.back().for_input.workspace(), inputs_.back().for_weights.workspace()});
  }
  const std::int64_t positions = layers.positions();
  slots_ = workspace_.add(positions * slots_stride());
  transposed_ = workspace_.add(positions * layers.slots() * layers.units);
  packed_ = workspace_.add(positions *
                           (std::max(layers.input_size, layers.width()) + team_.panel_width()));
  between_ = workspace_.add(layers.layers > 1 ? layers.plane() : 0);
  gemm_workspace_ = workspace_.add<std::byte>(gemm_bytes);
  shares_ = workspace_.add_bytes(team_.size(), own_.size());
}

Gemm RecurrentBackward::over_positions(std::int64_t rows, std::int64_t columns) const {
  std::vector<std::int32_t> offsets;
  append_run(offsets, 0, layers_.positions());
  return {matrix_rows(rows, layers_.positions()), std::move(offsets), columns, threads_};
}

RecurrentBackward::InputGemms RecurrentBackward::input_gemms(std::int64_t size) const {
  const RecurrentLayers& r = layers_;
  std::vector<std::int32_t> offsets;
  for (std::int64_t direction = 0; direction < r.directions; ++direction)
    append_run(offsets, direction * r.slots() * r.units, r.gates * r.units);
  return {{matrix_rows(r.positions(), slots_stride()), std::move(offsets), size, threads_},
          over_positions(r.gates * r.units, size)};
}

std::int64_t RecurrentBackward::footprint() const {
  std::int64_t bytes = for_recurrent_weights_.footprint() + (4 * std::ssize(offsets_));
  for (const InputGemms& input : inputs_)
    bytes += input.for_input.footprint() + input.for_weights.footprint();
  return bytes;
}

/// Backpropagation through time for one layer, which fills the slots.
class RecurrentBackward::Steps {
 public:
  Steps(const RecurrentBackward& backward, const RecurrentGradientData& data, void* workspace,
        std::int64_t layer)
      : b_(backward),
        r_(backward.layers_),
        team_(backward.team_),
        data_(data),
        workspace_(workspace),
        layer_(layer),
        grad_(layer + 1 == r_.layers ? data.grad : buffer_at(workspace, b_.between_)) {}

  void run(RecurrentTeam::Member& member) const {
    member.each([&](const Share& share) { start(share); });
    for (std::int64_t step = r_.steps - 1; step >= 0; --step) {
      member.each([&](const Share& share) {
        apply(backward_units, share, step);
        clear_unused_slots(share, step);
      });
      member.barrier();
      if (r_.cell == Cell::gru_reset_first) {
        member.each([&](const Share& share) {
          multiply(share, step, 2, 1);
          apply(backward_units_through_reset, share, step);
        });
        member.barrier();
      }
      member.each([&](const Share& share) { pass_on(share, step); });
    }
    member.each([&](const Share& share) { finish(share); });
  }

 private:
  template <class T = float>
  T* own(const Share& share, std::int64_t offset) const {
    return buffer_at<T>(workspace_, b_.shares_ + (share.number * b_.own_.size()) + offset);
  }
  std::int64_t pair(const Share& share) const { return (layer_ * r_.directions) + share.direction; }
  float* slots(const Share& share, std::int64_t time, std::int64_t n) const {
    return buffer_at(workspace_, b_.slots_) + (((time * r_.batch) + n) * b_.slots_stride()) +
           (share.direction * r_.slots() * r_.units);
  }

  // These three point at the share's first unit.
  std::int64_t state_at(const Share& share, std::int64_t n) const {
    return (((pair(share) * r_.batch) + n) * r_.units) + share.first_unit;
  }
  std::int64_t result_at(const Share& share, std::int64_t time, std::int64_t n) const {
    return (((time * r_.batch) + n) * r_.width()) + (share.direction * r_.units) + share.first_unit;
  }
  float* carried(const Share& share, std::int64_t offset, std::int64_t n) const {
    return own(share, offset) + ((n - share.first_row) * team_.gate_stride());
  }

  /// Calls `visit(time, n, row)` for each sequence `n` that is active in this step. `row` counts
  /// the active ones.
  template <class Visit>
  void for_each_row(const Share& share, std::int64_t step, const Visit& visit) const {
    const std::int64_t time = r_.time_of(share.direction, step);
    for (std::int64_t n = share.first_row, row = 0; n < share.end_row; ++n) {
      if (time < data_.lengths[n]) visit(time, n, row++);
    }
  }

  void start(const Share& share) const {
    for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
      copy_or_zero(moved(data_.grad_last_hidden, state_at(share, n)), share.units(),
                   carried(share, b_.grad_hidden_, n));
      copy_or_zero(moved(data_.grad_last_cell, state_at(share, n)), share.units(),
                   carried(share, b_.grad_cell_, n));
    }
  }

  void apply(decltype(backward_units)& function, const Share& share, std::int64_t step) const {
    const float* const trace = data_.trace + (layer_ * r_.planes * r_.plane());
    const float* const states = trace + (r_.state_plane() * r_.plane());
    const float* const initial = r_.cell == Cell::lstm ? data_.in.cell : data_.in.hidden;
    for_each_row(share, step, [&](std::int64_t time, std::int64_t n, std::int64_t row) {
      const std::int64_t before = r_.time_before(share.direction, time, data_.lengths[n]);
      function(
          r_,
          {.trace = trace + result_at(share, time, n),
           .before = before >= 0 ? states + result_at(share, before, n)
                                 : moved(initial, state_at(share, n)),
           .peepholes = moved(data_.in.peepholes, (pair(share) * 3 * r_.units) + share.first_unit),
           .grad = grad_ + result_at(share, time, n),
           .grad_q = own(share, b_.from_weights_) + (row * team_.row_stride()),
           .grad_hidden = carried(share, b_.grad_hidden_, n),
           .grad_cell = carried(share, b_.grad_cell_, n),
           .slots = slots(share, time, n) + share.first_unit},
          share.units());
    });
  }

  void clear_unused_slots(const Share& share, std::int64_t step) const {
    const std::int64_t time = r_.time_of(share.direction, step);
    for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
      for (std::int64_t slot = 0; time >= data_.lengths[n] && slot < r_.slots(); ++slot)
        std::fill_n(slots(share, time, n) + (slot * r_.units) + share.first_unit, share.units(),
                    0.0F);
    }
  }

  /// Multiplies these gates' gradients by their recurrent weights, into `from_weights_`. That is
  /// the gradient of the state that the forward step multiplied by those weights.
  void multiply(const Share& share, std::int64_t step, std::int64_t first_gate,
                std::int64_t gates) const {
    const auto** const rows = own<const float*>(share, b_.rows_);
    std::size_t count = 0;
    for_each_row(share, step, [&](std::int64_t time, std::int64_t n, std::int64_t /*row*/) {
      rows[count++] = slots(share, time, n);
    });
    const std::int64_t depth = r_.gates * r_.units;
    const float* const weights = data_.in.recurrent_weights +
                                 (pair(share) * team_.padded_units() * depth) +
                                 (first_gate * r_.units * team_.panel_width());
    team_.multiply({{rows, count},
                    std::span(b_.offsets_).subspan(first_gate * r_.units, gates * r_.units),
                    weights,
                    depth,
                    nullptr,
                    own(share, b_.from_weights_),
                    1},
                   share, step % 2 != 0);
  }

  void pass_on(const Share& share, std::int64_t step) const {
    multiply(share, step, 0, r_.direct_gates());
    for_each_row(share, step, [&](std::int64_t /*time*/, std::int64_t n, std::int64_t row) {
      const float* const terms = own(share, b_.from_weights_) + (row * team_.row_stride());
      float* const sums = carried(share, b_.grad_hidden_, n);
      std::transform(terms, terms + share.units(), sums, sums, std::plus());
    });
  }

  void finish(const Share& share) const {
    for (std::int64_t n = share.first_row; n < share.end_row; ++n) {
      const auto give = [&](std::int64_t offset, float* to) {
        if (to != nullptr)
          std::copy_n(carried(share, offset, n), share.units(), to + state_at(share, n));
      };
      give(b_.grad_hidden_, data_.out.hidden);
      give(b_.grad_cell_, data_.out.cell);
    }
  }

  const RecurrentBackward& b_;
  const RecurrentLayers& r_;
  const RecurrentTeam& team_;
  const RecurrentGradientData& data_;
  void* workspace_;
  std::int64_t layer_;
  const float* grad_;
};

/// The gradients of one layer's input and parameters, computed from its slots.
class RecurrentBackward::Sums {
 public:
  Sums(const RecurrentBackward& backward, const RecurrentGradientData& data, void* workspace,
       std::int64_t layer)
      : b_(backward),
        r_(backward.layers_),
        data_(data),
        workspace_(workspace),
        layer_(layer),
        size_(r_.inputs_of(layer)),
        gemms_(b_.inputs_[layer == 0 ? 0 : 1]) {}

  void run() const {
    input_gradient();
    const RecurrentOperands<float>& out = data_.out;
    const std::int64_t matrices = r_.gates * r_.units * size_;
    float* const weights = layer_ == 0
                               ? out.weights
                               : moved(out.later_weights, (layer_ - 1) * r_.directions * matrices);
    if (weights == nullptr && out.recurrent_weights == nullptr && out.bias == nullptr &&
        out.recurrent_bias == nullptr && out.peepholes == nullptr)
      return;
    for (std::int64_t direction = 0; direction < r_.directions; ++direction) {
      transpose(direction);
      if (weights != nullptr) weights_gradient(weights + (direction * matrices));
      if (out.recurrent_weights != nullptr) recurrent_weights_gradient(direction);
      unit_gradients(direction);
    }
  }

 private:
  const float* plane(std::int64_t layer, std::int64_t number) const {
    return data_.trace + (((layer * r_.planes) + number) * r_.plane());
  }
  const float* transposed(std::int64_t slot) const {
    return buffer_at(workspace_, b_.transposed_) + (slot * r_.units * r_.positions());
  }
  int threads_for_columns(std::int64_t columns) const {
    return threads_for(r_.positions() * columns, b_.threads_);
  }
  void multiply(const Gemm& gemm, const float* left, const float* right, float* result,
                std::int64_t columns) const {
    gemm.run(left, right, {{result, columns}}, {},
             buffer_at<std::byte>(workspace_, b_.gemm_workspace_));
  }

  void input_gradient() const {
    float* const result = layer_ == 0 ? data_.out.x : buffer_at(workspace_, b_.between_);
    if (result == nullptr) return;
    const std::int64_t width = b_.team_.panel_width();
    const std::int64_t matrices = (size_ + width - 1) / width * width * r_.gates * r_.width();
    const float* const weights =
        layer_ == 0 ? data_.in.weights : data_.in.later_weights + ((layer_ - 1) * matrices);
    multiply(gemms_.for_input, buffer_at(workspace_, b_.slots_), weights, result, size_);
    // Past a sequence's end the gradient must be zero, but the GEMM gives NaN there if a weight is
    // not finite.
    for (std::int64_t n = 0; n < r_.batch; ++n) {
      for (std::int64_t time = data_.lengths[n]; time < r_.steps; ++time)
        std::fill_n(result + (((time * r_.batch) + n) * size_), size_, 0.0F);
    }
  }

  void transpose(std::int64_t direction) const {
    constexpr std::int64_t kSize = sizeof(float);
    const std::int64_t rows = r_.slots() * r_.units;
    const std::int64_t positions = r_.positions();
    auto* const from = buffer_at<std::byte>(workspace_, b_.slots_ + (direction * rows * kSize));
    auto* const to = buffer_at<std::byte>(workspace_, b_.transposed_);
    const std::int64_t across = b_.slots_stride() * kSize;
    parallel_for((positions + kBand - 1) / kBand, threads_for_columns(rows),
                 [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                   for (std::int64_t at = begin * kBand; at < end * kBand; at += kBand) {
                     move_tile(kSize, rows, std::min(kBand, positions - at),
                               {from + (at * across), kSize, across},
                               {to + (at * kSize), positions * kSize, kSize});
                   }
                 });
  }

  /// Packs `row_of(time, n)` into panels, for each position. `row_of` may return null for zeros. It
  /// is not called past a sequence's end, where the data may be anything.
  template <class RowOf>
  const float* pack(std::int64_t columns, const RowOf& row_of) const {
    const std::int64_t width = b_.team_.panel_width();
    float* const panels = buffer_at(workspace_, b_.packed_);
    parallel_for(r_.positions(), threads_for_columns(columns),
                 [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                   for (std::int64_t at = begin; at < end; ++at) {
                     const std::int64_t time = at / r_.batch;
                     const std::int64_t n = at % r_.batch;
                     const float* const row = time < data_.lengths[n] ? row_of(time, n) : nullptr;
                     for (std::int64_t column = 0; column < columns; column += width) {
                       float* const to = panels + (column * r_.positions()) + (at * width);
                       const std::int64_t count = std::min(width, columns - column);
                       copy_or_zero(moved(row, column), count, to);
                       std::fill(to + count, to + width, 0.0F);
                     }
                   }
                 });
    return panels;
  }

  void weights_gradient(float* result) const {
    const float* const input = layer_ == 0 ? data_.in.x : plane(layer_ - 1, 0);
    const float* const panels = pack(size_, [&](std::int64_t time, std::int64_t n) {
      return input + (((time * r_.batch) + n) * size_);
    });
    multiply(gemms_.for_weights, transposed(0), panels, result, size_);
  }

  void recurrent_weights_gradient(std::int64_t direction) const {
    const std::int64_t pair = (layer_ * r_.directions) + direction;
    const auto traced = [&](std::int64_t number, std::int64_t time, std::int64_t n) {
      return plane(layer_, number) + (((time * r_.batch) + n) * r_.width()) +
             (direction * r_.units);
    };
    const float* panels = pack(r_.units, [&](std::int64_t time, std::int64_t n) {
      const std::int64_t before = r_.time_before(direction, time, data_.lengths[n]);
      return before >= 0 ? traced(0, before, n)
                         : moved(data_.in.hidden, ((pair * r_.batch) + n) * r_.units);
    });
    for (std::int64_t gate = 0; gate < r_.gates; ++gate) {
      if (gate == r_.direct_gates()) {
        panels = pack(r_.units, [&](std::int64_t time, std::int64_t n) {
          return traced(r_.planes - 1, time, n);
        });
      }
      multiply(b_.for_recurrent_weights_, transposed(r_.recurrent_slot(gate)), panels,
               data_.out.recurrent_weights + (((pair * r_.gates) + gate) * r_.units * r_.units),
               r_.units);
    }
  }

  /// The gradients of the biases and the peepholes.
  void unit_gradients(std::int64_t direction) const {
    const RecurrentOperands<float>& out = data_.out;
    if (out.bias == nullptr && out.recurrent_bias == nullptr && out.peepholes == nullptr) return;
    const std::int64_t pair = (layer_ * r_.directions) + direction;
    parallel_for(r_.units, threads_for_columns(r_.slots() * r_.units),
                 [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                   for (std::int64_t unit = begin; unit < end; ++unit) {
                     std::array<float, RecurrentLayers::kMostSlots> sums = {};
                     for (std::int64_t slot = 0; slot < r_.slots(); ++slot)
                       sums[slot] =
                           sum_of(transposed(slot) + (unit * r_.positions()), r_.positions());
                     for (std::int64_t gate = 0; gate < r_.gates; ++gate) {
                       const std::int64_t at = (((pair * r_.gates) + gate) * r_.units) + unit;
                       if (out.bias != nullptr) out.bias[at] = sums[gate];
                       if (out.recurrent_bias != nullptr)
                         out.recurrent_bias[at] = sums[r_.recurrent_slot(gate)];
                     }
                     for (std::int64_t i = 0; out.peepholes != nullptr && i < 3; ++i)
                       out.peepholes[(((pair * 3) + i) * r_.units) + unit] = sums[r_.gates + i];
                   }
                 });
  }

  const RecurrentBackward& b_;
  const RecurrentLayers& r_;
  const RecurrentGradientData& data_;
  void* workspace_;
  std::int64_t layer_;
  /// The layer's input size.
  std::int64_t size_;
  const InputGemms& gemms_;
};

void RecurrentBackward::run(const RecurrentGradientData& data, void* workspace) const {
  for (std::int64_t layer = layers_.layers - 1; layer >= 0; --layer) {
    const Steps steps(*this, data, workspace, layer);
    team_.run([&](RecurrentTeam::Member& member) { steps.run(member); });
    Sums(*this, data, workspace, layer).run();
  }
}

}  // namespace opweave::kernels
