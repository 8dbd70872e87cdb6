#include "npz.hpp"

#include <miniz/miniz.h>

#include "npy.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::cli {
namespace {

/// The string grows as data arrives, because a damaged archive may claim any size.
std::size_t append_to_string(void* string, mz_uint64 /*offset*/, const void* data,
                             std::size_t size) {
  try {
    static_cast<std::string*>(string)->append(static_cast<const char*>(data), size);
    return size;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

}  // namespace

struct Npz::Archive {
  Archive() = default;
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip); }

  void check(mz_bool succeeded) {
    if (succeeded != MZ_FALSE) return;
    fail(ErrorCode::invalid_argument,
         "the zip archive cannot be read: ", mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  }

  mz_zip_archive zip{};
};

bool Npz::recognizes(std::string_view bytes) {
  // The second signature is that of an archive with no members.
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

Npz::Npz(std::string_view bytes) : archive_(std::make_unique<Archive>()) {
  mz_zip_archive* const zip = &archive_->zip;
  archive_->check(mz_zip_reader_init_mem(zip, bytes.data(), bytes.size(), 0));
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(zip); ++i) {
    std::string name(mz_zip_reader_get_filename(zip, i, nullptr, 0), '\0');
    mz_zip_reader_get_filename(zip, i, name.data(), static_cast<mz_uint>(name.size()));
    name.resize(name.find('\0'));
    if (name.ends_with(".npy")) name.resize(name.rfind('.'));
    names_.push_back(std::move(name));
  }
}

Npz::Npz(Npz&&) noexcept = default;
Npz::~Npz() = default;

Array Npz::read(std::size_t index) const {
  std::string bytes;
  archive_->check(mz_zip_reader_extract_to_callback(&archive_->zip, static_cast<mz_uint>(index),
                                                    append_to_string, &bytes, 0));
  return parse_npy(bytes);
}

}  // namespace opweave::cli
