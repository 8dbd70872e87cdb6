#include "input_files.hpp"

#include <cmath>
#include <iostream>

#include "files.hpp"
#include "npy.hpp"
#include "npz.hpp"

namespace opweave::cli {
namespace {

using Arguments = std::vector<Argument<FileArray>>;

/// Runs `read`, and puts the name of what is being read into its errors.
template <class Read>
auto reading(const std::string& source, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(error.code(), "cannot read ", source, ": ", error.what());
  }
}

/// Maps the index of an archive's member to the name of the input that it is for, or to no name if
/// it is assigned by position. Members that are not wanted have no entry.
using Choices = std::map<std::size_t, std::optional<std::string>>;

Choices choose_members(const Names& members, const Argument<std::string>& argument,
                       const Names& inputs) {
  const Names wanted = argument.name ? Names{*argument.name} : inputs;
  Choices by_names;
  Choices in_order;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (std::ranges::count(wanted, members[i]) > 0) by_names[i] = members[i];
    if (members.size() == 1 || (!argument.name && members[i] == text("arr_", i)))
      in_order[i] = argument.name;
  }
  if (!by_names.empty()) return by_names;
  if (!members.empty() && in_order.size() == members.size()) return in_order;
  fail(ErrorCode::invalid_argument, argument.value, " holds ",
       members.empty() ? "no arrays" : text("the arrays ", join(members)),
       ", expected one array, or arrays named as the inputs: ", join(wanted));
}

void add_archive(std::string_view bytes, const Argument<std::string>& argument, const Names& inputs,
                 Arguments& arrays) {
  const std::string& file = argument.value;
  const Npz archive = reading(file, [&] { return Npz(bytes); });
  const Names& names = archive.names();
  const Choices choices = choose_members(names, argument, inputs);
  for (std::size_t i = 0; i < names.size(); ++i) {
    FileArray given{{}, file, names[i]};
    if (choices.contains(i)) {
      given.array = reading(given.source(), [&] { return archive.read(i); });
      arrays.push_back({choices.at(i), given.source(), given});
    } else if (!argument.name) {
      // Warn, because the member may be a misspelled name of an input that has a default.
      std::cerr << "opweave: warning: " << printable(given.source())
                << " is not used, because no input has its name\n";
    }
  }
}

/// Why `value` cannot become an element of `dtype`, where the conversion gave `result`. Empty if it
/// can.
std::string loss(double value, double result, DType dtype) {
  if (!is_floating(dtype) && std::trunc(value) != value) return "is not a whole number";
  // 2^63 saturates to the largest i64, which as a double is 2^63 again.
  const bool fits = is_floating(dtype) ? std::isfinite(result) || !std::isfinite(value)
                                       : result == value && value < 0x1p63;
  return fits ? "" : "is out of range";
}

}  // namespace

std::map<std::string, FileArray> read_input_files(const std::vector<std::string>& arguments,
                                                  const Names& names, const Names& positional) {
  Arguments arrays;
  for (const std::string& typed : arguments) {
    const Argument<std::string> argument = split_argument(typed, names, "input");
    const std::string& file = argument.value;
    const std::string bytes = read_file(file);
    if (Npz::recognizes(bytes)) {
      add_archive(bytes, argument, names, arrays);
    } else {
      const Array array = reading(file, [&] { return parse_npy(bytes); });
      arrays.push_back({argument.name, file, {array, file}});
    }
  }
  return assign(arrays, positional, "input");
}

Array converted(const FileArray& given, DType dtype, const std::string& input) {
  if (given.array.dtype() == dtype) return given.array;
  Array result = given.array.astype(dtype);
  // The two types have the same exponents, so even the largest f32 is only rounded.
  if (given.array.dtype() == DType::f32 && dtype == DType::bf16) return result;
  const std::vector<double> before = given.array.to_vector<double>();
  const std::vector<double> after = result.to_vector<double>();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (const std::string why = loss(before[i], after[i], dtype); !why.empty()) {
      fail(ErrorCode::dtype, "cannot convert ", given.source(), " to the ", dtype,
           " of the input '", input, "': element ", i, " is ", before[i], ", which ", why);
    }
  }
  return result;
}

}  // namespace opweave::cli
