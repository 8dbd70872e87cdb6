// A file is a magic string, two bytes of version, the header's length, the header, and the
// elements. The header is a Python dict with the keys 'descr', 'fortran_order' and 'shape'.

#include "npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "opweave/extend/text.hpp"
#include "opweave/file.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kLongestHeader = 1 << 20;
constexpr std::size_t kHeaderAlignment = 64;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

/// Fortran order is C order with the axes reversed.
Array new_array(DType dtype, Shape shape, bool fortran_order) {
  if (!fortran_order) return Array::empty({dtype, shape});
  std::ranges::reverse(shape);
  Dims axes;
  for (int axis = shape.size(); axis > 0; --axis) axes.push_back(axis - 1);
  return Array::empty({dtype, shape}).permute(axes);
}

/// Reads the bits of a dense array's elements as integers of type T, and gives their values.
template <class T>
Array widened(const Array& bits, bool fortran_order) {
  const std::span values(reinterpret_cast<const T*>(bits.data()), bits.size());
  const bool fits = std::ranges::all_of(values, [](T v) { return std::in_range<std::int64_t>(v); });
  Array wide = new_array(fits ? DType::i64 : DType::f64, bits.shape(), fortran_order);
  if (fits) {
    std::ranges::copy(values, reinterpret_cast<std::int64_t*>(wide.mutable_data()));
  } else {
    std::ranges::copy(values, reinterpret_cast<double*>(wide.mutable_data()));
  }
  return wide;
}

struct Type {
  std::string_view code;
  /// For a type that opweave lacks, any dtype of the same size. It holds the raw bits until `widen`
  /// converts them.
  DType dtype;
  Array (*widen)(const Array& bits, bool fortran_order) = nullptr;
};

/// Writing takes the first row that has the dtype.
constexpr std::array<Type, 12> kTypes = {{{"f4", DType::f32},
                                          {"f2", DType::f16},
                                          {"f8", DType::f64},
                                          {"i1", DType::s8},
                                          {"u1", DType::u8},
                                          {"i4", DType::i32},
                                          {"i8", DType::i64},
                                          {"b1", DType::boolean},
                                          {"i2", DType::f16, widened<std::int16_t>},
                                          {"u2", DType::f16, widened<std::uint16_t>},
                                          {"u4", DType::i32, widened<std::uint32_t>},
                                          {"u8", DType::i64, widened<std::uint64_t>}}};

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  fail(ErrorCode::invalid_argument, parts...);
}

struct Header {
  std::optional<std::string> type;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view header) : rest_(header) {}

  Header parse() {
    Header header;
    items("{", "}", [&] {
      const std::string key = string();
      expect(":");
      if (key == "descr") {
        if (take("[")) reject("it holds records, expected numbers");
        header.type = string();
      } else if (key == "fortran_order") {
        header.fortran_order = take("True");
        if (!*header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape.emplace();
        items("(", ")", [&] { header.shape->push_back(size()); });
      } else {
        damaged("descr, fortran_order or shape");
      }
    });
    if (!header.type || !header.fortran_order || !header.shape)
      damaged("descr, fortran_order and shape");
    return header;
  }

 private:
  [[noreturn]] static void damaged(std::string_view expected) {
    reject("its header is damaged, expected ", expected);
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) damaged(token);
  }

  template <class Item>
  void items(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string string() {
    const std::size_t end = take("'")    ? rest_.find('\'')
                            : take("\"") ? rest_.find('"')
                                         : std::string_view::npos;
    if (end == std::string_view::npos) damaged("a string");
    std::string value(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return value;
  }

  std::int64_t size() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) damaged("a size");
    rest_.remove_prefix(end - rest_.data());
    // Python 2 wrote an L after long integers.
    take("L");
    return value;
  }

  std::string_view rest_;
};

std::string_view next_bytes(std::string_view& in, std::size_t count) {
  if (count > in.size()) reject("it ends inside its header");
  const std::string_view bytes = in.substr(0, count);
  in.remove_prefix(count);
  return bytes;
}

/// Parses and consumes the header, which leaves only the elements in `in`.
Header read_header(std::string_view& in) {
  if (!in.starts_with(kMagic)) reject("it is not a .npy file");
  in.remove_prefix(kMagic.size());
  const int version = static_cast<unsigned char>(next_bytes(in, 2)[0]);
  if (version < 1 || version > 3) reject("it has format version ", version, ", expected 1 to 3");
  const std::string_view digits = next_bytes(in, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i)
    length |= std::uint32_t{static_cast<unsigned char>(digits[i])} << (8 * i);
  if (length > kLongestHeader)
    reject("its header claims ", length, " bytes, expected at most ", kLongestHeader);
  return HeaderParser(next_bytes(in, length)).parse();
}

const Type& type_from(std::string_view descr) {
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>=|"), descr.size()));
  const auto* const found = std::ranges::find(kTypes, code, &Type::code);
  if (found == kTypes.end()) {
    fail(ErrorCode::dtype, "its dtype is '", descr,
         "', expected float16, float32, float64, an integer type or bool");
  }
  return *found;
}

std::string header_of(const Array& array, bool fortran_order) {
  std::string header =
      text("{'descr': '", std::string(1, kNativeOrder),
           std::ranges::find(kTypes, array.dtype(), &Type::dtype)->code,
           "', 'fortran_order': ", fortran_order ? "True" : "False", ", 'shape': (",
           join(array.shape()), array.rank() == 1 ? "," : "", "), }");
  const std::size_t used = kMagic.size() + 4 + header.size();
  header += std::string(kHeaderAlignment - 1 - used % kHeaderAlignment, ' ') + '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return text(kMagic, version_and_length, header);
}

}  // namespace

Array parse_npy(std::string_view bytes) {
  const auto [descr, fortran_order, shape] = read_header(bytes);
  const auto& [code, dtype, widen] = type_from(*descr);
  const std::int64_t size = Descriptor(dtype, *shape).extent().size();
  if (std::ssize(bytes) != size)
    reject("it has ", bytes.size(), " bytes of elements, expected ", size, " for '", *descr,
           "' of shape ", *shape);

  Array array = new_array(dtype, *shape, *fortran_order);
  char* const data = reinterpret_cast<char*>(array.mutable_data());
  std::ranges::copy(bytes, data);
  if (descr->starts_with(kNativeOrder == '<' ? '>' : '<')) {
    for (char* item = data; item != data + size; item += size_of(dtype))
      std::reverse(item, item + size_of(dtype));
  }
  // NumPy takes any byte but 0 as true.
  if (dtype == DType::boolean) std::replace_if(data, data + size, [](char c) { return c != 0; }, 1);
  return widen != nullptr ? widen(array, *fortran_order) : array;
}

void write_npy(const std::filesystem::path& file, const Array& array, bool fortran_order) {
  const DType dtype = array.dtype() == DType::bf16 ? DType::f32 : array.dtype();
  const Array plain = new_array(dtype, array.shape(), fortran_order);
  copy(array.device() == Device{} ? array : array.to(Device{}), {dtype}, into(plain));
  const std::string header = header_of(plain, fortran_order);
  const std::string_view elements(reinterpret_cast<const char*>(plain.data()),
                                  plain.size() * size_of(dtype));
  write_file(file, {{header, elements}});
}

}  // namespace opweave::cli
