#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands.hpp"

/// How the commands read files, and how they keep from writing over them.
namespace opweave::cli {

using Paths = std::vector<std::filesystem::path>;

/// All the bytes of a regular file or a pipe.
std::string read_file(const std::filesystem::path& file);

/// Throws if an output is one of the inputs or another output, by whatever path or link. If an
/// output is standard output, the report is sent to standard error so that the two do not mix.
void check_outputs(const Paths& outputs, const Paths& inputs, Report& report);

}  // namespace opweave::cli
