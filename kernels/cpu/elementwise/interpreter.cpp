// A row is cut into strips, and each instruction runs over a whole strip before the next starts. So
// an instruction costs one call for a few hundred elements, and the values between instructions
// stay in L1. Row functions exist only for contiguous values in three domains, which keeps the
// compiled code small: an operand of another type or stride is converted into its slot's buffer on
// the stack.

#include "kernels/cpu/elementwise/interpreter.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

#include "kernels/cpu/elementwise/integer_rows.hpp"

namespace opweave::kernels {
namespace {

constexpr std::int64_t kLongestStrip = 1024;
/// The buffers of all slots together, which is half of a small L1. A tape with many slots gets
/// shorter strips.
constexpr std::int64_t kBufferBytes = 16 << 10;
/// The tape's slots, and one for each of its scalars in each domain.
constexpr int kMostSlots = Tape::kFirstNumber + (3 * (Tape::kNoSource - Tape::kFirstNumber));
constexpr std::int64_t kLine = 64;
static_assert(kMostSlots * sizeof(double) <= kBufferBytes);
/// Shorter rows do not repay the calls for each of them.
constexpr std::int64_t kShortRow = 32;
constexpr std::int64_t kVeryShortRow = 8;

/// The function that does all of a tape on its integer operands' own memory, or null.
RowFunction integer_row_of(const Tape& tape) {
  if (tape.instructions.size() != 1 || tape.outputs != 1 || tape.operands.size() < 2)
    return nullptr;
  const Tape::Instruction& only = tape.instructions[0];
  const Tape::Operand& out = tape.operands[0];
  const Element inputs = tape.operands[1].element;
  const int second = tape.operands.size() == 3 ? 2 : Tape::kNoSource;
  const bool is_plain =
      only.functor != Tape::kCopy && tape.operands.size() <= 3 && only.sources[0] == 1 &&
      only.sources[1] == second && only.target == out.slot && !out.accumulate &&
      tape.operands.back().element == inputs && (!only.converts() || only.element == out.element);
  return is_plain ? find_integer_row(kFunctorNames[only.functor], inputs, out.element) : nullptr;
}

}  // namespace

Interpreter::Interpreter(const Tape& tape) : outputs_(tape.outputs), slots_(tape.slots) {
  add_operands(tape.operands, tape.is_copy());
  const auto slot_of = [&](std::uint8_t source, Domain domain) -> std::uint16_t {
    if (source < Tape::kFirstNumber) return source;
    const Number number{tape.scalars[source - Tape::kFirstNumber],
                        row_loader(Element::f64, domain)};
    const auto known = std::ranges::find_if(numbers_, [&](const Number& other) {
      return other.fill == number.fill && std::bit_cast<std::uint64_t>(other.value) ==
                                              std::bit_cast<std::uint64_t>(number.value);
    });
    const auto index = known - numbers_.begin();
    if (known == numbers_.end()) numbers_.push_back(number);
    return slots_ + index;
  };
  bool has_wide_values = false;
  for (const Tape::Instruction& instruction : tape.instructions) {
    Step& step = steps_.emplace_back();
    step.slots[step.count++] = instruction.target;
    for (const std::uint8_t source : instruction.sources) {
      if (source != Tape::kNoSource) step.slots[step.count++] = slot_of(source, instruction.domain);
    }
    if (instruction.functor != Tape::kCopy)
      step.function = find_row_function(kFunctorNames[instruction.functor], instruction.domain);
    if (instruction.scalars > 0)
      std::copy_n(&tape.scalars[instruction.scalars], 3, step.scalars.emplace().begin());
    if (instruction.converts() || step.function == nullptr) {
      step.narrow = row_storer(instruction.element, instruction.domain, false);
      step.widen = row_loader(instruction.element, instruction.result_domain);
      step.element_size = size_of(instruction.element);
    }
    has_wide_values = has_wide_values || instruction.domain != Domain::f32 ||
                      instruction.result_domain != Domain::f32;
  }
  size_strips(tape.operands, has_wide_values);
  only_function_ = integer_row_of(tape);
  reads_integers_ = only_function_ != nullptr;
  if (reads_integers_) return;
  if (steps_.size() != 1 || steps_[0].narrow != nullptr || steps_[0].scalars) return;
  const std::span slots(steps_[0].slots.data(), steps_[0].count);
  if (std::ranges::count(access_, kNoStride, &Access::direct_stride) == 0 &&
      std::ranges::equal(slots, std::views::iota(0, operands())))
    only_function_ = steps_[0].function;
}

Interpreter::Interpreter(RowFunction function, std::span<const Tape::Operand> operands, int outputs)
    : outputs_(outputs),
      slots_(static_cast<int>(operands.size())),
      steps_(1),
      only_function_(function) {
  add_operands(operands, false);
  steps_[0].function = function;
  for (int& i = steps_[0].count; i < slots_; ++i) steps_[0].slots.at(i) = i;
  size_strips(operands, false);
}

void Interpreter::add_operands(std::span<const Tape::Operand> operands, bool is_copy) {
  access_.reserve(operands.size());
  for (const auto& [element, domain, accumulate, slot] : operands) {
    const auto index = static_cast<int>(access_.size());
    const bool is_output = index < outputs_;
    // A copy's one step is its store, which also takes a misaligned input.
    const bool is_direct =
        element == element_of(domain) && !accumulate && (!is_output || (slot == index && !is_copy));
    access_.push_back({is_output ? nullptr : row_loader(element, domain),
                       is_output ? row_storer(element, domain, accumulate) : nullptr,
                       is_direct ? size_of(element) : kNoStride, size_of(element),
                       size_of(element_of(domain)), slot});
  }
}

void Interpreter::size_strips(std::span<const Tape::Operand> operands, bool has_wide_values) {
  const auto is_wide = [](const Tape::Operand& operand) { return operand.domain != Domain::f32; };
  const std::int64_t size = has_wide_values || std::ranges::any_of(operands, is_wide) ? 8 : 4;
  const std::int64_t share = kBufferBytes / (slots_ + std::ssize(numbers_));
  slot_bytes_ = std::min(kLongestStrip * size, share >= kLine ? share / kLine * kLine : size);
  strip_ = slot_bytes_ / size;
}

[[gnu::always_inline]] inline void Interpreter::run_steps(void* const* slots, std::int64_t count,
                                                          const Scalars& scalars) const {
  for (const Step& step : steps_) {
    std::array<void*, kMostRows> rows;
    for (int i = 0; i < step.count; ++i) rows[i] = slots[step.slots[i]];
    if (step.function != nullptr)
      step.function(rows.data(), count, step.scalars ? *step.scalars : scalars);
    if (step.narrow == nullptr) continue;
    alignas(kLine) std::array<std::byte, kLongestStrip * sizeof(double)> elements;
    step.narrow(rows[step.function != nullptr ? 0 : 1], count, elements.data(), step.element_size);
    step.widen(elements.data(), step.element_size, count, rows[0]);
  }
}

RowFunction Interpreter::only_function(const Steps& across) const {
  for (int i = 0; only_function_ != nullptr && i < operands(); ++i) {
    if (across[i] != (reads_integers_ ? access_[i].size : access_[i].direct_stride)) return nullptr;
  }
  return only_function_;
}

bool Interpreter::can_join_rows(const Steps& down, const Steps& across,
                                std::int64_t columns) const {
  return std::ranges::all_of(std::views::iota(0, operands()), [&](int i) {
    return down[i] == across[i] * columns || (i >= outputs_ && down[i] == 0);
  });
}

[[gnu::hot]] void Interpreter::run(Pointers& corner, const Steps& down, const Steps& across,
                                   std::int64_t rows, std::int64_t columns,
                                   const Scalars& scalars) const {
  const int operands = this->operands();
  if (columns < kShortRow && rows > columns && columns <= strip_) {
    if (can_join_rows(down, across, columns))
      return run_strips(corner, down, across, 1, rows * columns, scalars, columns);
    if (columns < kVeryShortRow) {
      // NOLINTNEXTLINE(readability-suspicious-call-argument): the strips run down the columns
      return run_strips(corner, across, down, columns, rows, scalars);
    }
  }
  // One function on the operands' own memory, or one store from it, takes whole rows.
  const bool only_stores = steps_.empty() && operands == 2 && across[1] == access_[1].direct_stride;
  const bool only_calls = only_function(across) != nullptr;
  if (!only_calls && !only_stores) return run_strips(corner, down, across, rows, columns, scalars);
  while (rows-- > 0) {
    if (only_calls) {
      only_function_(reinterpret_cast<void* const*>(corner.data()), columns, scalars);
    } else {
      access_[0].store(corner[1], columns, corner[0], across[0]);
    }
    if (rows == 0) return;
    for (int i = 0; i < operands; ++i) corner[i] += down[i];
  }
}

void Interpreter::load_repeated(const Access& access, const std::byte* row, std::int64_t stride,
                                std::int64_t period, std::int64_t count, void* slot) {
  access.load(row, stride, period, slot);
  auto* const bytes = static_cast<std::byte*>(slot);
  const std::int64_t end = count * access.value_size;
  for (std::int64_t done = period * access.value_size; done < end; done *= 2)
    std::memcpy(bytes + done, bytes, std::min(done, end - done));
}

// Not inlined, so that small calls do not pay for its large frame.
[[gnu::hot, gnu::noinline]] void Interpreter::run_strips(Pointers& corner, const Steps& down,
                                                         const Steps& across, std::int64_t rows,
                                                         std::int64_t columns,
                                                         const Scalars& scalars,
                                                         std::int64_t period) const {
  const int operands = this->operands();
  const std::int64_t strip = period > 0 ? strip_ / period * period : strip_;
  const auto repeats = [&](int i) { return period > 0 && down[i] == 0 && across[i] != 0; };
  std::array<bool, kMaxOperands> is_direct;
  for (int i = 0; i < operands; ++i)
    is_direct[i] = across[i] == access_[i].direct_stride && !repeats(i);
  alignas(kLine) std::array<std::byte, kBufferBytes> buffers;
  std::array<void*, kMostSlots> slots;
  for (int i = 0; i < slots_ + std::ssize(numbers_); ++i) slots[i] = &buffers[i * slot_bytes_];
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    numbers_[i].fill(reinterpret_cast<const std::byte*>(&numbers_[i].value), 0,
                     std::min(strip_, columns), slots[slots_ + i]);
  }
  for (int i = outputs_; i < operands; ++i) {
    if (repeats(i)) load_repeated(access_[i], corner[i], across[i], period, strip, slots[i]);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (int i = 0; row > 0 && i < operands; ++i) corner[i] += down[i];
    for (std::int64_t at = 0; at < columns; at += strip) {
      const std::int64_t count = std::min(strip, columns - at);
      for (int i = 0; i < operands; ++i) {
        if (repeats(i)) continue;
        std::byte* const start = corner[i] + (at * across[i]);
        if (is_direct[i]) slots[i] = start;
        if (is_direct[i] || i < outputs_) continue;
        // A broadcast input may have the same values as in the last strip.
        const bool repeats_row = row > 0 && down[i] == 0;
        const bool is_loaded =
            across[i] == 0 ? at > 0 || repeats_row : repeats_row && columns <= strip_;
        if (!is_loaded) access_[i].load(start, across[i], count, slots[i]);
      }
      run_steps(slots.data(), count, scalars);
      for (int i = 0; i < outputs_; ++i) {
        if (!is_direct[i])
          access_[i].store(slots[access_[i].slot], count, corner[i] + (at * across[i]), across[i]);
      }
    }
  }
}

}  // namespace opweave::kernels
