#include "opweave/printing.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>

#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "runtime/call/own_calls.hpp"
#include "runtime/call/recorder.hpp"

namespace opweave {
namespace {

/// A larger array shows only kEdge positions at each end of an axis.
constexpr std::int64_t kMostElements = 1000;
constexpr std::int64_t kEdge = 3;
constexpr int kDigits = 6;
constexpr std::size_t kLineWidth = 80;

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> buffer{};
  char* const end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value,
                                  std::chars_format::general, kDigits)
                        .ptr;
  return {buffer.data(), end};
}

/// Reads the elements that are shown, and no others, and then lays them out in aligned columns.
class Printer {
 public:
  explicit Printer(const Array& array)
      : shape_(array.shape()), abbreviates_(array.size() > kMostElements) {
    read(array);
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
    write(0);
  }

  const std::string& result() const { return result_; }

 private:
  bool has_gap(std::int64_t size) const { return abbreviates_ && size > 2 * kEdge; }
  std::int64_t shown_of(std::int64_t size) const { return has_gap(size) ? 2 * kEdge : size; }

  void read(const Array& array) {
    if (std::ranges::none_of(array.shape(), [&](std::int64_t size) { return has_gap(size); }))
      return read_all(array);
    const std::int64_t size = array.shape()[0];
    // A negative index counts from the back.
    for (std::int64_t i = 0; i < shown_of(size); ++i)
      read(array.index(0, has_gap(size) && i >= kEdge ? i - (2 * kEdge) : i));
  }

  void read_all(const Array& array) {
    if (is_floating(array.dtype())) {
      for (const double value : array.to_vector<double>()) cells_.push_back(float_text(value));
      return;
    }
    for (const std::int64_t value : array.to_vector<std::int64_t>()) {
      const char* const truth = value != 0 ? "true" : "false";
      cells_.push_back(array.dtype() == DType::boolean ? truth : text(value));
    }
  }

  void write(int axis) {
    if (axis == shape_.size()) {
      const std::string& cell = cells_[written_++];
      result_.append(width_ - cell.size(), ' ').append(cell);
      return;
    }
    result_ += '[';
    for (std::int64_t i = 0; i < shown_of(shape_[axis]); ++i) {
      if (i > 0) separate(axis);
      if (i == kEdge && has_gap(shape_[axis])) {
        result_ += "...";
        separate(axis);
      }
      write(axis + 1);
    }
    result_ += ']';
  }

  /// Rows each get a line, and matrices a blank line between them. A long row wraps.
  void separate(int axis) {
    const int inner_axes = shape_.size() - 1 - axis;
    const std::size_t column = result_.size() - (result_.rfind('\n') + 1);
    if (inner_axes == 0 && column + width_ + 3 <= kLineWidth) {
      result_ += ", ";
    } else {
      result_.append(inner_axes > 1 ? ",\n\n" : ",\n").append(axis + 1, ' ');
    }
  }

  Shape shape_;
  bool abbreviates_;
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t written_ = 0;
  std::string result_;
};

bool can_be_read(const Array& array) {
  if (is_symbolic(array)) return false;
  const OpaqueLayout* const opaque = array.descriptor().opaque_layout();
  return (opaque == nullptr || !opaque->is_transform) &&
         !current_stream(array.device()).is_capturing();
}

}  // namespace

std::string to_string(const Array& array) {
  if (!array) return "<no array>";
  // Printing must not tie a trace to the present sizes.
  const Recorder::Peek peek;
  if (!can_be_read(array)) return text("<", array.descriptor(), ", ", array.device(), ">");
  if (array.size() == 0) return "[]";
  const OwnCalls own(array.device());
  return Printer(array.descriptor().is_opaque() ? array.to_layout("row_major") : array).result();
}

std::ostream& operator<<(std::ostream& stream, const Array& array) {
  return stream << to_string(array);
}
std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  return stream << to_string(dims);
}
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace opweave
