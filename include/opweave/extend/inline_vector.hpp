#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace opweave::detail {

/// A list that takes no memory from the heap until it has more than N items.
template <class T, std::size_t N>
class InlineVector {
 public:
  void push_back(T item) {
    if (size_ < N && spilled_.empty()) {
      inline_[size_++] = std::move(item);
      return;
    }
    for (T& held : std::span(inline_.data(), std::exchange(size_, 0)))
      spilled_.push_back(std::move(held));
    spilled_.push_back(std::move(item));
  }

  std::span<const T> items() const {
    return spilled_.empty() ? std::span(inline_.data(), size_) : std::span(spilled_);
  }

 private:
  std::array<T, N> inline_ = {};
  std::size_t size_ = 0;
  std::vector<T> spilled_;
};

}  // namespace opweave::detail
