// The table in docs/operators.md, held to the registry. OPWEAVE_UPDATE_DOCS=1 rewrites it.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "opweave/extend/kernel.hpp"
#include "support/arrays.hpp"
#include "support/cases.hpp"

namespace opweave::testing {
namespace {

constexpr std::string_view kHeading =
    "| Operator | Results | Fast dtypes | Reference only | CPU kernels |\n";

std::string signature_of(const OpDef& op) {
  std::vector<std::string> parameters;
  parameters.reserve(op.inputs.size());
  for (const auto& [name, arity, is_late_addition] : op.inputs) {
    parameters.push_back(name + (arity == Arity::optional ? "?"
                                 : arity == Arity::many   ? "..."
                                                          : ""));
  }
  std::vector<std::string> options;
  options.reserve(op.options.fields.size());
  for (const Field& field : op.options.fields) options.push_back(field.name);
  return text("`", op.name, "(", join(parameters),
              parameters.empty() || options.empty() ? "" : "; ", join(options), ")`");
}

std::string results_of(const OpDef& op) {
  std::vector<std::string> names;
  names.reserve(op.outputs.size());
  for (const OutputDef& output : op.outputs) {
    names.push_back(output.saved ? text("(", output.name, ")")
                                 : output.name + (output.arity == Arity::many ? "..." : ""));
  }
  return join(names);
}

/// Tries the operator's first aliasing case without an epilogue in every dtype.
std::string dtypes_of(const OpDef& op) {
  const auto c = std::ranges::find_if(all_cases(), [&](const Case& any) {
    return any.op == &op && any.aliasing && (any.epilogue.empty() || op.inputs.empty());
  });
  std::vector<DType> fast;
  std::vector<DType> slow;
  for (std::size_t i = 0; c != all_cases().end() && i < choices(DType{}).size(); ++i) {
    try {
      const Instance instance = c->instance(static_cast<DType>(i));
      const std::vector<Output> outputs(infer(instance.call({})).size());
      (explain(instance.call(outputs)).kernel.starts_with("reference") ? slow : fast)
          .push_back(static_cast<DType>(i));
    } catch (const Error& error) {
      EXPECT_THAT(error.code(), ::testing::AnyOf(ErrorCode::dtype, ErrorCode::invalid_argument))
          << error.what();
    }
  }
  return text(fast.size() == choices(DType{}).size() ? "all" : join(fast, " "), " | ",
              join(slow, " "));
}

std::string families_of(const OpDef& op) {
  std::set<std::string> families;
  for (const Kernel* kernel : kernels_of(op.name)) {
    if (!kernel->is_reference) families.insert(kernel->name.substr(0, kernel->name.find('.')));
  }
  return join(families);
}

TEST(SupportTable, MatchesTheRegistry) {
  std::string table = text(kHeading, "|---|---|---|---|---|\n");
  for (const OpDef* op : operators()) {
    table += text("| ", signature_of(*op), " | ", results_of(*op), " | ", dtypes_of(*op), " | ",
                  families_of(*op), " |\n");
  }
  std::ostringstream page;
  page << std::ifstream(OPWEAVE_SUPPORT_TABLE).rdbuf();
  const std::size_t start = page.str().find(kHeading);
  ASSERT_NE(start, std::string::npos);
  if (std::getenv("OPWEAVE_UPDATE_DOCS") != nullptr) {
    std::ofstream(OPWEAVE_SUPPORT_TABLE) << page.str().substr(0, start) << table;
  } else {
    EXPECT_EQ(page.str().substr(start), table) << "OPWEAVE_UPDATE_DOCS=1 rewrites it";
  }
}

}  // namespace
}  // namespace opweave::testing
