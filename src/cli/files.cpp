#include "files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>

#include "opweave/file.hpp"

namespace opweave::cli {

namespace fs = std::filesystem;

std::string read_file(const fs::path& file) {
  const auto reject = [&](const std::string& cause) {
    fail(ErrorCode::invalid_argument, "cannot read ", file.string(), ": ", cause);
  };
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (fs::is_directory(status)) reject("it is a folder, expected a file");
  // A device such as /dev/zero may never end.
  if (fs::is_character_file(status) || fs::is_block_file(status))
    reject("it is a device, expected a file or a pipe");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> in(std::fopen(file.c_str(), "rbe"),
                                                           std::fclose);
  if (!in) reject(std::generic_category().message(errno));
  std::string bytes;
  if (const std::uintmax_t size = fs::file_size(file, error); !error) bytes.reserve(size);
  for (std::array<char, 1 << 16> chunk{}; std::feof(in.get()) == 0;) {
    const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), in.get());
    if (std::ferror(in.get()) != 0) reject(std::generic_category().message(errno));
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

void check_outputs(const Paths& outputs, const Paths& inputs, Report& report) {
  std::map<FileId, std::string> taken;
  for (const fs::path& input : inputs) {
    if (const std::optional<FileId> id = file_id(input))
      taken.emplace(*id, text("the input ", input.string()));
  }
  const std::optional<FileId> standard_output = file_id("/dev/stdout");
  for (const fs::path& output : outputs) {
    const std::optional<FileId> id = file_id(output);
    if (!id) continue;
    const auto [other, is_new] = taken.emplace(*id, text("the output ", output.string()));
    if (!is_new) {
      fail(ErrorCode::invalid_argument, "will not write ", output.string(),
           ": it is the same file as ", other->second);
    }
    if (id == standard_output) report.to_standard_error = true;
  }
}

}  // namespace opweave::cli
