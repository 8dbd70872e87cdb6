#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace opweave {

/// A cache key: values written one by one as words. Lists carry their length, so two different
/// sequences of values never give the same key. Keys are compared whole.
class Key {
 public:
  /// Keeps the memory, so that a key can be rebuilt without allocating.
  void clear() { words_.clear(); }

  void add(std::uint64_t word) { words_.push_back(word); }
  void add(std::span<const std::uint64_t> words) {
    add(words.size());
    words_.insert(words_.end(), words.begin(), words.end());
  }
  void add(std::string_view text);

  std::span<const std::uint64_t> words() const { return words_; }
  std::uint64_t hash() const;
  friend bool operator==(const Key&, const Key&) = default;

  struct Hash {
    std::size_t operator()(const Key& key) const { return key.hash(); }
  };

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace opweave

#pragma GCC visibility pop
