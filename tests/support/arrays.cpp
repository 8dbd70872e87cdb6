#include "support/arrays.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/checked.hpp"
#include "core/layout/indices.hpp"
#include "core/system/environment.hpp"

namespace opweave::testing {

Device test_device() { return parse_device(environment("OPWEAVE_TEST_DEVICE").value_or("cpu")); }

const std::string& test_family() {
  static const std::string family = environment("OPWEAVE_TEST_FAMILY").value_or("");
  return family;
}

Floats counting(std::int64_t count, float first) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Array iota(const Shape& shape, std::string_view layout) {
  return Array::from_values(shape, counting(shape.product())).to_layout(layout);
}

Array full(const Shape& shape, float value, std::string_view layout) {
  return Array::from_values(shape, Floats(shape.product(), value)).to_layout(layout);
}

std::vector<std::int64_t> bytes_of(const Descriptor& descriptor) {
  Shape padded = descriptor.shape();
  if (const auto [axis, block] = descriptor.block(); block > 1)
    padded[axis] = round_up(padded[axis], block);
  const std::int64_t item = size_of(descriptor.dtype());
  std::vector<std::int64_t> bytes;
  for_each_index(padded, [&](const Dims& index) {
    const std::int64_t offset = descriptor.offset_of(index) * item;
    for (std::int64_t i = 0; i < item; ++i) bytes.push_back(offset + i);
  });
  std::ranges::sort(bytes);
  return bytes;
}

::testing::AssertionResult holds(const Array& array, const Floats& expected) {
  Floats actual;
  {
    const FreshContext uncounted;
    actual = array.to_vector();
  }
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (std::ranges::equal(actual, expected, same)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "it holds " << ::testing::PrintToString(actual)
                                       << ", expected " << ::testing::PrintToString(expected);
}

::testing::AssertionResult fails(const std::function<void()>& body, ErrorCode code,
                                 const std::vector<std::string>& fragments) {
  try {
    body();
  } catch (const Error& error) {
    const std::string message = error.what();
    const auto is_there = [&](const std::string& fragment) {
      return message.find(fragment) != std::string::npos;
    };
    if (error.code() == code && std::ranges::all_of(fragments, is_there))
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure()
           << "it fails with " << to_string(error.code()) << ": " << message;
  }
  return ::testing::AssertionFailure() << "it does not fail";
}

}  // namespace opweave::testing
