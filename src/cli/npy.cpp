// A file is a magic string, two bytes of version, the header's length, the header, and the
// elements. The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3),
// }

#include "npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <fstream>

#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kLongestHeader = 1 << 20;
constexpr std::size_t kHeaderAlignment = 64;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

struct Type {
  std::string_view code;
  DType dtype;
};

constexpr std::array<Type, 8> kTypes = {{{"f4", DType::f32},
                                         {"f2", DType::f16},
                                         {"f8", DType::f64},
                                         {"i1", DType::s8},
                                         {"u1", DType::u8},
                                         {"i4", DType::i32},
                                         {"i8", DType::i64},
                                         {"b1", DType::boolean}}};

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
    // Python 2 wrote it after long integers.
    take("L");
    return value;
  }

  std::string_view rest_;
};

std::string next_bytes(std::istream& in, std::size_t count) {
  std::string bytes(count, '\0');
  if (!in.read(bytes.data(), std::ssize(bytes))) reject("it ends inside its header");
  return bytes;
}

Header read_header(std::istream& in) {
  std::string magic(kMagic.size(), '\0');
  in.read(magic.data(), std::ssize(magic));
  if (magic.starts_with("PK")) reject("it is a zip archive such as .npz, expected one .npy file");
  if (magic != kMagic) reject("it is not a .npy file");
  const int version = static_cast<unsigned char>(next_bytes(in, 2)[0]);
  if (version < 1 || version > 3) reject("it has format version ", version, ", expected 1 to 3");
  const std::string digits = next_bytes(in, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i)
    length |= std::uint32_t{static_cast<unsigned char>(digits[i])} << (8 * i);
  if (length > kLongestHeader)
    reject("its header claims ", length, " bytes, expected at most ", kLongestHeader);
  return HeaderParser(next_bytes(in, length)).parse();
}

DType dtype_from(std::string_view type) {
  const std::string_view code = type.substr(std::min(type.find_first_not_of("<>=|"), type.size()));
  const auto* const found = std::ranges::find(kTypes, code, &Type::code);
  if (found == kTypes.end()) {
    fail(ErrorCode::dtype, "its dtype is '", type,
         "', expected float16, float32, float64, int8, uint8, int32, int64 or bool");
  }
  return found->dtype;
}

/// Fortran order is C order with the axes reversed.
Array new_array(DType dtype, Shape shape, bool fortran_order) {
  if (!fortran_order) return Array::empty({dtype, shape});
  std::ranges::reverse(shape);
  Dims axes;
  for (int axis = shape.size(); axis > 0; --axis) axes.push_back(axis - 1);
  return Array::empty({dtype, shape}).permute(axes);
}

Array read(const std::filesystem::path& file) {
  std::error_code error;
  const auto file_size = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
  if (error) reject(error.message());
  std::ifstream in(file, std::ios::binary);
  if (!in) reject("it cannot be opened");
  const auto [type, fortran_order, shape] = read_header(in);
  const DType dtype = dtype_from(*type);
  const std::int64_t bytes = Descriptor(dtype, *shape).extent().size();
  if (const std::int64_t left = file_size - in.tellg(); left != bytes)
    reject("it has ", left, " bytes of elements, expected ", bytes, " for ", dtype, *shape);

  Array array = new_array(dtype, *shape, *fortran_order);
  char* const data = reinterpret_cast<char*>(array.mutable_data());
  if (!in.read(data, bytes)) reject("it ends inside its elements");
  if (type->starts_with(kNativeOrder == '<' ? '>' : '<')) {
    for (char* item = data; item != data + bytes; item += size_of(dtype))
      std::reverse(item, item + size_of(dtype));
  }
  // NumPy takes any byte but 0 as true.
  if (dtype == DType::boolean)
    std::replace_if(data, data + bytes, [](char c) { return c != 0; }, 1);
  return array;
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

Array read_npy(const std::filesystem::path& file) {
  try {
    return read(file);
  } catch (const Error& error) {
    fail(error.code(), "cannot read ", file.string(), ": ", error.what());
  }
}

void write_npy(const std::filesystem::path& file, const Array& array, bool fortran_order) {
  const DType dtype = array.dtype() == DType::bf16 ? DType::f32 : array.dtype();
  const Array plain = new_array(dtype, array.shape(), fortran_order);
  copy(array.device() == Device{} ? array : array.to(Device{}), {dtype}, into(plain));
  std::ofstream out(file, std::ios::binary);
  out << header_of(plain, fortran_order);
  out.write(reinterpret_cast<const char*>(plain.data()), plain.size() * size_of(dtype));
  out.close();
  if (!out) fail(ErrorCode::invalid_argument, "cannot write ", file.string());
}

}  // namespace opweave::cli
