// Each operator's contract, which cmake/contracts.py takes from the comments in the public headers.

#include <algorithm>

#include "bindings.hpp"

namespace opweave::python {
namespace {

struct Contract {
  std::string_view name;
  std::string_view text;
};

constexpr Contract kContracts[] = {
#include "contracts.inc"
};

}  // namespace

std::string_view contract_of(std::string_view name) {
  const Contract* const found = std::ranges::find(kContracts, name, &Contract::name);
  return found == std::end(kContracts) ? std::string_view() : found->text;
}

}  // namespace opweave::python
