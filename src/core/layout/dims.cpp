#include "opweave/dims.hpp"

#include <algorithm>

#include "core/checked.hpp"

namespace opweave {

Dims Dims::filled(int count, std::int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::iota(int count) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(i);
  return dims;
}

void Dims::insert(int position, std::int64_t value) {
  append({&value, 1});
  if (position < size_ - 1) std::rotate(begin() + position, end() - 1, end());
}

void Dims::append(std::span<const std::int64_t> values) {
  const std::int64_t total = size_ + std::ssize(values);
  if (total > kMaxRank) {
    fail(ErrorCode::shape, "got ", total, " dimensions, expected at most ", kMaxRank);
  }
  for (const std::int64_t value : values) values_[size_++] = value;
}

void Dims::erase(int position) {
  std::shift_left(begin() + position, end(), 1);
  --size_;
}

std::int64_t Dims::product() const {
  std::int64_t product = 1;
  for (const std::int64_t value : *this) product = checked_mul(product, value);
  return product;
}

bool operator==(const Dims& a, const Dims& b) { return std::ranges::equal(a, b); }

std::string to_string(const Dims& dims) { return text("[", join(dims), "]"); }

}  // namespace opweave
