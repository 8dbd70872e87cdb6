// A zip archive ends with a record that locates its central directory. The directory has an entry
// for each member, which locates the member's local header, and the packed bytes follow that
// header. A number that does not fit its field is all ones there, and its value is in a Zip64
// record. The layouts are those of PKWARE's APPNOTE.TXT; zlib does the inflating and the checksums.

#include "npz.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <limits>

#include "npy.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::cli {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEndRecord = "PK\5\6";
constexpr std::string_view kZip64EndRecord = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr std::size_t kZip64LocatorSize = 20;
constexpr std::uint64_t kZip64Extra = 1;
constexpr std::uint64_t kSeeZip64 = 0xFFFFFFFF;
constexpr std::uint64_t kStored = 0;
constexpr std::uint64_t kDeflated = 8;
/// Deflate cannot shrink anything by more, so a larger size is not believed.
constexpr std::uint64_t kBestRatio = 1032;

void require(bool is_sound) {
  if (!is_sound) fail(ErrorCode::invalid_argument, "the zip archive is damaged or cut short");
}

/// Reads little-endian fields one after another.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view bytes(std::uint64_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  Fields& skip(std::uint64_t count) {
    bytes(count);
    return *this;
  }

  Fields& expect(std::string_view signature) {
    require(bytes(signature.size()) == signature);
    return *this;
  }

  std::uint64_t number(int size) {
    std::uint64_t value = 0;
    for (int shift = 0; const unsigned char byte : bytes(size)) {
      value |= std::uint64_t{byte} << shift;
      shift += 8;
    }
    return value;
  }

 private:
  std::string_view rest_;
};

Fields central_directory(std::string_view archive) {
  const std::size_t end = archive.rfind(kEndRecord);
  require(end != std::string_view::npos);
  Fields record = Fields(archive).skip(end).expect(kEndRecord).skip(8);
  int width = 4;
  if (end >= kZip64LocatorSize &&
      archive.substr(end - kZip64LocatorSize).starts_with(kZip64Locator)) {
    const std::uint64_t place = Fields(archive).skip(end - kZip64LocatorSize + 8).number(8);
    record = Fields(archive).skip(place).expect(kZip64EndRecord).skip(36);
    width = 8;
  }
  const std::uint64_t size = record.number(width);
  return Fields(Fields(archive).skip(record.number(width)).bytes(size));
}

NpzMember next_member(Fields& directory, std::string_view archive) {
  NpzMember member;
  const bool is_encrypted = (directory.expect(kDirectoryEntry).skip(4).number(2) & 1) != 0;
  if (is_encrypted) fail(ErrorCode::unsupported, "the zip archive is encrypted");
  member.method = directory.number(2);
  member.checksum = directory.skip(4).number(4);
  std::uint64_t packed_size = directory.number(4);
  member.size = directory.number(4);
  const std::uint64_t name_size = directory.number(2);
  const std::uint64_t extras_size = directory.number(2);
  const std::uint64_t comment_size = directory.number(2);
  std::uint64_t place = directory.skip(8).number(4);
  member.name = directory.bytes(name_size);
  if (member.name.ends_with(".npy")) member.name.resize(member.name.rfind('.'));
  for (Fields extras(directory.bytes(extras_size)); !extras.at_end();) {
    const std::uint64_t kind = extras.number(2);
    Fields extra(extras.bytes(extras.number(2)));
    for (std::uint64_t* field : {&member.size, &packed_size, &place}) {
      if (kind == kZip64Extra && *field == kSeeZip64) *field = extra.number(8);
    }
  }
  directory.skip(comment_size);

  Fields local = Fields(archive).skip(place).expect(kLocalHeader).skip(22);
  const std::uint64_t local_name_size = local.number(2);
  member.packed = local.skip(local_name_size + local.number(2)).bytes(packed_size);
  return member;
}

std::string inflated(std::string_view packed, std::uint64_t size) {
  require(size / kBestRatio <= packed.size());
  std::string bytes(size, '\0');
  z_stream stream{};
  // A negative number of bits means that there is no zlib header.
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  int status = Z_OK;
  while (status == Z_OK) {
    constexpr std::uint64_t kMostAtOnce = std::numeric_limits<uInt>::max();
    stream.avail_in = std::min<std::uint64_t>(packed.size() - stream.total_in, kMostAtOnce);
    stream.avail_out = std::min<std::uint64_t>(size - stream.total_out, kMostAtOnce);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool is_whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  require(is_whole);
  return bytes;
}

}  // namespace

Array NpzMember::read() const {
  if (method != kStored && method != kDeflated) {
    fail(ErrorCode::unsupported, "it is packed by zip's method ", method,
         ", expected stored or deflated, as numpy.savez and numpy.savez_compressed write");
  }
  const std::string unpacked = method == kDeflated ? inflated(packed, size) : "";
  const std::string_view bytes = method == kDeflated ? unpacked : packed;
  require(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) == checksum);
  return parse_npy(bytes);
}

bool is_npz(std::string_view bytes) {
  return bytes.starts_with(kLocalHeader) || bytes.starts_with(kEndRecord);
}

std::vector<NpzMember> parse_npz(std::string_view bytes) {
  std::vector<NpzMember> members;
  for (Fields directory = central_directory(bytes); !directory.at_end();)
    members.push_back(next_member(directory, bytes));
  return members;
}

}  // namespace opweave::cli
