#pragma once

#include <array>
#include <vector>

#include "ops/families.hpp"
#include "opweave/extend/expect.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/invoke.hpp"

/// What the files that define operators share.
namespace opweave {

#define OW_DECLARE(family) std::vector<OpDef> family##_operators();
OW_OPERATOR_FAMILIES(OW_DECLARE)
#undef OW_DECLARE

/// An operator's name as a template argument, so that each function looks its operator up once.
template <std::size_t N>
struct OpName {
  constexpr OpName(const char (&name)[N]) : letters(std::to_array(name)) {}
  std::array<char, N> letters;
};

template <OpName name>
const OpDef& op_named() {
  static const OpDef& op = find_operator(name.letters.data());
  return op;
}

/// The body of a public function with one result.
template <OpName name>
Array call(std::initializer_list<Array> inputs, OptionsView options, const Output& out,
           const Epilogue* epilogue = nullptr) {
  Array result;
  invoke({op_named<name>(), inputs, options, {&out, 1}, epilogue}, {&result, 1});
  return result;
}

/// The body of a public function with several results.
template <OpName name, std::size_t N>
std::array<Array, N> call_for_all(std::initializer_list<Array> inputs, OptionsView options,
                                  const Output (&outputs)[N], const Epilogue* epilogue = nullptr) {
  std::array<Array, N> results;
  invoke({op_named<name>(), inputs, options, outputs, epilogue}, results);
  return results;
}

inline OutputDef saved(std::string name) { return {.name = std::move(name), .saved = true}; }

inline Spec spec_of(const Descriptor& descriptor) {
  return {descriptor.dtype(), descriptor.shape()};
}

}  // namespace opweave
