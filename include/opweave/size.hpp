#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "opweave/array.hpp"

namespace opweave {
struct SizeExpression;
}  // namespace opweave

#pragma GCC visibility push(default)

/// Sizes that differ from run to run, for a graph that sets `Graph::symbolic_sizes`. Everything
/// here also works on plain numbers and ordinary arrays, so a body can be called eagerly too.
namespace opweave {

/// An integer in a graph's body: a number, or an expression over the sizes of the graph's inputs.
///
/// Arithmetic keeps a size symbolic. A comparison gives the answer for the present run and records
/// it as a guard. If a later run fails a guard, the engine calls the body again.
class Size {
 public:
  Size(std::int64_t number = 0) : example_(number) {}

  /// The number, if it is the same in every run.
  std::optional<std::int64_t> number() const {
    return expression_ ? std::nullopt : std::optional(example_);
  }
  /// The value in the present run. It records a guard, so the trace serves no other value.
  std::int64_t fix() const;

  // These three are for opweave's own use. `example` is the present value, without a guard.
  Size(std::int64_t example, std::shared_ptr<const SizeExpression> expression)
      : example_(example), expression_(std::move(expression)) {}
  std::int64_t example() const { return example_; }
  const SizeExpression* expression() const { return expression_.get(); }

 private:
  std::int64_t example_;
  std::shared_ptr<const SizeExpression> expression_;
};

/// Overflow is an error. `/` and `%` round down, as Python's `//` and `%` do.
Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator-(const Size& a);
Size operator*(const Size& a, const Size& b);
Size operator/(const Size& a, const Size& b);
Size operator%(const Size& a, const Size& b);
/// Unlike `std::min` and `std::max`, these record no guard.
Size min_of(const Size& a, const Size& b);
Size max_of(const Size& a, const Size& b);
/// The size that two axes broadcast to. It is an error if they differ and neither is 1.
Size broadcast_of(const Size& a, const Size& b);

bool operator==(const Size& a, const Size& b);
bool operator<(const Size& a, const Size& b);
inline bool operator>(const Size& a, const Size& b) { return b < a; }
inline bool operator<=(const Size& a, const Size& b) { return !(b < a); }
inline bool operator>=(const Size& a, const Size& b) { return !(a < b); }

/// The present value, for messages.
std::string to_string(const Size& size);

/// A list of sizes, such as a shape. It has the interface of Dims.
class Sizes {
 public:
  Sizes() = default;
  Sizes(std::initializer_list<Size> sizes) : sizes_(sizes) {}
  Sizes(const Dims& numbers) : sizes_(numbers.begin(), numbers.end()) {}
  explicit Sizes(std::vector<Size> sizes) : sizes_(std::move(sizes)) {}

  static Sizes filled(int count, const Size& size) { return Sizes(std::vector(count, size)); }

  int size() const { return static_cast<int>(sizes_.size()); }
  bool empty() const { return sizes_.empty(); }
  const Size& operator[](int i) const { return sizes_[i]; }
  Size& operator[](int i) { return sizes_[i]; }
  const Size& back() const { return sizes_.back(); }
  Size& back() { return sizes_.back(); }
  auto begin() const { return sizes_.begin(); }
  auto end() const { return sizes_.end(); }
  auto begin() { return sizes_.begin(); }
  auto end() { return sizes_.end(); }

  void insert(int position, const Size& size) { sizes_.insert(begin() + position, size); }
  void push_back(const Size& size) { sizes_.push_back(size); }
  void append(const Sizes& more) { sizes_.insert(end(), more.begin(), more.end()); }
  void erase(int position) { sizes_.erase(begin() + position); }

  Sizes first(int count) const { return Sizes(std::vector(begin(), begin() + count)); }
  Sizes from(int position) const { return Sizes(std::vector(begin() + position, end())); }
  Size product() const;

  /// Whether any of them may differ from run to run.
  bool is_symbolic() const;
  /// As for a Size. There may be at most kMaxRank.
  Dims fix() const;
  Dims example() const;

  friend bool operator==(const Sizes&, const Sizes&) = default;

 private:
  std::vector<Size> sizes_;
};

std::string to_string(const Sizes& sizes);

/// The array's shape.
Sizes sizes_of(const Array& x);
/// The shape that two shapes broadcast to under NumPy's rules.
Sizes broadcast_of(const Sizes& a, const Sizes& b);

// Array's views, with symbolic sizes.

Array reshape(const Array& x, const Sizes& shape);
Array broadcast_to(const Array& x, const Sizes& shape);
Array slice(const Array& x, std::int64_t axis, const std::optional<Size>& start,
            const std::optional<Size>& stop, std::int64_t step = 1);
Array index_at(const Array& x, std::int64_t axis, const Size& i);

/// `start`, `start + step` and so on, up to but without `stop`. It is empty if the step leads away
/// from `stop`.
Array arange(const Size& start, const Size& stop, std::int64_t step = 1, DType dtype = DType::i64);

/// An i64 array of the sizes: without axes for one size, and with one axis for a list. Integer
/// arithmetic on such arrays is done while the graph is traced, and costs a run nothing.
Array to_array(const Size& size);
Array to_array(const Sizes& sizes);

/// The elements of an integer or bool array, in row-major order. If they come from a graph's
/// inputs, each run stops to read them and then goes on with those sizes. Unlike `to_vector`, this
/// does not tie the trace to the values.
Sizes read_sizes(const Array& x);

/// The indices of the elements that are not zero, in row-major order, as i64 [count, rank].
Array nonzero(const Array& x);

}  // namespace opweave

#pragma GCC visibility pop
