#include "tensors.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "opweave/extend/importing.hpp"
#include "opweave/extend/text.hpp"
#include "wire.hpp"

namespace opweave::onnx {
namespace {

/// A TensorProto's fields.
struct Stored {
  explicit Stored(const Bytes& message);

  bool has_four_bits() const { return data_type == kUint4 || data_type == kInt4; }

  static constexpr std::int64_t kUint4 = 21;
  static constexpr std::int64_t kInt4 = 22;

  /// The fields with the name, the shape and the type.
  std::string header;
  std::string name;
  std::vector<std::int64_t> dims;
  std::int64_t data_type = 0;
  Bytes raw;
  /// The chunks of `float_data` or `double_data`. A packed list is one chunk.
  std::vector<Bytes> reals;
  std::vector<std::int64_t> integers;
  bool is_external = false;
  std::map<std::string, std::string, std::less<>> external;
};

Stored::Stored(const Bytes& message) {
  enum : std::uint8_t {
    kDims = 1,
    kDataType = 2,
    kFloats = 4,
    kInt32s = 5,
    kInt64s = 7,
    kName = 8,
    kRaw = 9,
    kDoubles = 10,
    kUint64s = 11,
    kExternal = 13,
    kLocation = 14,
  };
  // The elements are not copied until their array exists. Only the other fields are read here.
  std::string others;
  for_each_field(message, [&](const UnreadField& field) {
    switch (field.number) {
      case kRaw: raw = field.bytes(); break;
      case kFloats: reals.push_back(field.elements(Field::Type::fixed32)); break;
      case kDoubles: reals.push_back(field.elements(Field::Type::fixed64)); break;
      default: field.whole.append_to(others);
    }
  });
  for (const Field& field : fields_of(others)) {
    if (field.number == kDims || field.number == kDataType || field.number == kName)
      header += field.whole;
    switch (field.number) {
      case kDims: field.append_to(dims); break;
      case kDataType: data_type = field.integer(); break;
      case kInt32s:
      case kUint64s:
      case kInt64s: field.append_to(integers); break;
      case kName: name = field.bytes(); break;
      case kLocation: is_external = field.integer() != 0; break;
      case kExternal: {
        std::string_view key;
        std::string_view value;
        for (const Field& part : fields_of(field.bytes()))
          (part.number == 1 ? key : value) = part.bytes();
        external[std::string(key)] = value;
        break;
      }
      default: break;
    }
  }
}

ExternalData external_data(const Stored& tensor, std::int64_t length) {
  const auto number = [&](std::string_view key, std::int64_t value) {
    const auto found = tensor.external.find(key);
    if (found == tensor.external.end()) return value;
    const std::string& digits = found->second;
    const char* const last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (error != std::errc() || end != last || value < 0)
      fail(ErrorCode::invalid_argument, "its ", key, " is '", digits,
           "', expected a count of bytes");
    return value;
  };
  const auto location = tensor.external.find("location");
  if (location == tensor.external.end())
    fail(ErrorCode::invalid_argument, "its external data has no location");
  return {location->second, number("offset", 0), number("length", length)};
}

/// A frozen array of the bytes. They are read straight into it, so a weight is in memory only once.
Array frozen(const Bytes& bytes, const Descriptor& descriptor) {
  if (bytes.size() != descriptor.extent().size()) {
    fail(ErrorCode::invalid_argument, "it has ", bytes.size(), " bytes, expected ",
         descriptor.extent().size(), " for ", descriptor.dtype(), descriptor.shape());
  }
  const auto read = [&](std::int64_t offset, std::span<std::byte> part) {
    bytes.part(offset, std::ssize(part)).copy_to(part.data());
    if (descriptor.dtype() != DType::boolean) return;
    for (std::byte& flag : part) flag = std::min(flag, std::byte{1});
  };
  return freeze_from(descriptor.dtype(), descriptor.shape(), read);
}

/// The elements of a carried type, from an array of their bits. A carrier is twice as wide.
Array carried(const Array& bytes, const CarriedType& type, const Shape& shape) {
  const auto read = [&](std::int64_t offset, std::span<std::byte> part) {
    const std::int64_t size = size_of(type.carrier);
    for (std::int64_t i = 0; i < std::ssize(part); ++i) {
      const std::int64_t place = (offset + i) % size;
      const std::byte* const element = bytes.data() + ((offset + i) / size * (size / 2));
      const bool is_negative = type.is_signed && element[(size / 2) - 1] >= std::byte{0x80};
      part[i] = place < size / 2 ? element[place] : is_negative ? std::byte{0xFF} : std::byte{0};
    }
  };
  return freeze_from(type.carrier, shape, read);
}

/// A carried type is read as a dtype of its size.
Array stored_values(const Stored& tensor, const ReadExternal& read_external, bool as_bytes) {
  const std::optional<CarriedType> type = carried_type(tensor.data_type);
  const DType dtype = as_bytes           ? DType::u8
                      : !type            ? dtype_from(tensor.data_type)
                      : type->bits == 16 ? DType::f16
                                         : DType::i32;
  Descriptor descriptor(dtype, Dims(tensor.dims));
  if (as_bytes) descriptor = {DType::u8, {descriptor.size() - (descriptor.size() / 2)}};
  if (tensor.is_external)
    return frozen(read_external(external_data(tensor, descriptor.extent().size())), descriptor);
  if (tensor.raw.size() > 0) return frozen(tensor.raw, descriptor);
  if (tensor.reals.size() == 1) return frozen(tensor.reals[0], descriptor);
  std::string bytes;
  for (const Bytes& chunk : tensor.reals) chunk.append_to(bytes);
  // Each integer holds one element in its low bytes, those of half types too.
  for (const std::int64_t& value : tensor.integers)
    bytes.append(reinterpret_cast<const char*>(&value), size_of(descriptor.dtype()));
  return frozen(Bytes(bytes), descriptor);
}

Tensor read(const Stored& tensor, const ReadExternal& read_external, bool as_bytes) {
  try {
    const Array values = stored_values(tensor, read_external, as_bytes);
    const std::optional<CarriedType> type = carried_type(tensor.data_type);
    return {tensor.name, type ? carried(values, *type, values.shape()) : values, tensor.data_type};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported) throw;
    fail(error.code(), "the tensor '", tensor.name, "': ", error.what());
  }
}

}  // namespace

Tensor read_tensor(const Bytes& message, const ReadExternal& read_external) {
  return read(Stored(message), read_external, false);
}

Tensor read_weight(const Bytes& message, const ReadExternal& read_external) {
  const Stored tensor(message);
  return read(tensor, read_external, tensor.has_four_bits());
}

std::optional<std::string> header_of_foreign_type(const Bytes& message) {
  const Stored tensor(message);
  if (!tensor.has_four_bits() && !carried_type(tensor.data_type)) return std::nullopt;
  return tensor.header;
}

TensorHeader read_header(std::string_view header) {
  const Stored tensor{Bytes(header)};
  TensorHeader read{tensor.name, tensor.data_type, {}};
  if (tensor.has_four_bits())
    read.four_bits = {Dims(tensor.dims), tensor.data_type == Stored::kInt4};
  return read;
}

std::optional<CarriedType> carried_type(std::int64_t data_type) {
  enum : std::uint8_t { kUint16 = 4, kInt16 = 5, kUint32 = 12 };
  switch (data_type) {
    case kUint16: return CarriedType{"uint16", DType::i32, 16, false};
    case kInt16: return CarriedType{"int16", DType::i32, 16, true};
    case kUint32: return CarriedType{"uint32", DType::i64, 32, false};
    default: return std::nullopt;
  }
}

DType dtype_from(std::int64_t data_type) {
  struct Known {
    std::string_view name;
    std::optional<DType> dtype = {};
  };
  static constexpr Known kTypes[] = {{"undefined"},
                                     {"float", DType::f32},
                                     {"uint8", DType::u8},
                                     {"int8", DType::s8},
                                     {"uint16"},
                                     {"int16"},
                                     {"int32", DType::i32},
                                     {"int64", DType::i64},
                                     {"string"},
                                     {"bool", DType::boolean},
                                     {"float16", DType::f16},
                                     {"double", DType::f64},
                                     {"uint32"},
                                     {"uint64"},
                                     {"complex64"},
                                     {"complex128"},
                                     {"bfloat16", DType::bf16},
                                     {"float8e4m3fn"},
                                     {"float8e4m3fnuz"},
                                     {"float8e5m2"},
                                     {"float8e5m2fnuz"},
                                     {"uint4"},
                                     {"int4"},
                                     {"float4e2m1"},
                                     {"float8e8m0"},
                                     {"uint2"},
                                     {"int2"},
                                     {"float6e2m3"},
                                     {"float6e3m2"}};
  const bool is_known = data_type >= 0 && data_type < std::ssize(kTypes);
  if (is_known && kTypes[data_type].dtype) return *kTypes[data_type].dtype;
  fail(ErrorCode::unsupported, "the data type ",
       is_known ? text(kTypes[data_type].name) : text(data_type), " is not supported");
}

}  // namespace opweave::onnx
