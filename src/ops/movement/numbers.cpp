#include "ops/movement/numbers.hpp"

#include <cmath>
#include <utility>

#include "opweave/extend/expect.hpp"

namespace opweave {
namespace {

/// From this magnitude on, a double may be the rounded value of a different integer.
constexpr double kExactLimit = 0x1p53;
constexpr double kMaxCount = 0x1p60;

void check_fits(DType dtype, std::string_view name, std::int64_t value) {
  const bool fits = dtype == DType::s8    ? std::in_range<std::int8_t>(value)
                    : dtype == DType::u8  ? std::in_range<std::uint8_t>(value)
                    : dtype == DType::i32 ? std::in_range<std::int32_t>(value)
                                          : true;
  if (!fits)
    fail(ErrorCode::invalid_argument, name, " is ", value, ", expected a value of ", dtype);
}

void check_count(double count) {
  if (count <= kMaxCount) return;
  fail(ErrorCode::overflow, "there would be ", count, " elements, expected at most 2^60");
}

template <class T>
void check_direction(T start, T stop, T step) {
  if (step > 0 ? start <= stop : step < 0 && start >= stop) return;
  fail(ErrorCode::invalid_argument, "step is ", step, ", expected one that leads from ", start,
       " to ", stop);
}

std::int64_t whole(std::string_view name, double value) {
  expect_option("range", std::abs(value) < kExactLimit && value == std::trunc(value), name, value,
                "a whole number below 2^53 for an integer dtype (integers takes larger ones)");
  return static_cast<std::int64_t>(value);
}

Progression of_integers(DType dtype, std::int64_t start, std::int64_t stop, std::int64_t step) {
  check_direction(start, stop, step);
  const __int128 count = (__int128{stop} - start + step - (step > 0 ? 1 : -1)) / step;
  check_count(static_cast<double>(count));
  if (count > 0) {
    check_fits(dtype, "start", start);
    check_fits(dtype, "the last element", static_cast<std::int64_t>(start + ((count - 1) * step)));
  }
  const auto size = static_cast<std::int64_t>(count);
  if (is_floating(dtype)) return {static_cast<double>(start), static_cast<double>(step), size};
  return {start, step, size};
}

}  // namespace

Number constant_for(DType dtype, double value, std::optional<std::int64_t> integer) {
  if (is_floating(dtype)) return integer ? static_cast<double>(*integer) : value;
  if (dtype == DType::boolean) return std::int64_t{integer ? *integer != 0 : value != 0};
  if (!integer && !(std::abs(value) < kExactLimit)) {
    fail(ErrorCode::invalid_argument, "value is ", value, ", expected a value of ", dtype,
         dtype == DType::i64 ? " below 2^53 (integer takes larger ones)" : "");
  }
  const std::int64_t result = integer ? *integer : static_cast<std::int64_t>(value);
  check_fits(dtype, integer ? "integer" : "value", result);
  return result;
}

Progression progression_of(const RangeOptions& options) {
  const auto& [start, stop, step, dtype, integers] = options;
  if (dtype == DType::boolean) fail(ErrorCode::dtype, "dtype is bool, expected one of numbers");
  if (integers) {
    expect_option("range", integers->size() == 3, "integers", *integers,
                  "a start, a stop and a step");
    return of_integers(dtype, (*integers)[0], (*integers)[1], (*integers)[2]);
  }
  if (!is_floating(dtype)) {
    return of_integers(dtype, whole("start", start), whole("stop", stop), whole("step", step));
  }
  for (const auto& [name, value] : {std::pair{"start", start}, {"stop", stop}, {"step", step}}) {
    expect_option("range", std::isfinite(value), name, value, "a finite number");
  }
  check_direction(start, stop, step);
  const double count = std::ceil((stop - start) / step);
  check_count(count);
  return {start, step, static_cast<std::int64_t>(count)};
}

}  // namespace opweave
