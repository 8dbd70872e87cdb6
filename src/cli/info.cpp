#include "opweave/info.hpp"

#include "commands.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/invoke.hpp"

namespace opweave::cli {

Report info() {
  const Policy& policy = Context::current().policy();
  Report report{{{"version", version()},
                 {"operators", operators().size()},
                 {"threads", policy.threads},
                 {"cache_dir", policy.cache_dir ? Json(*policy.cache_dir) : Json()}},
                text("opweave ", version(), ": ", operators().size(), " operators, ",
                     policy.threads, " threads\nplan folder: ",
                     policy.cache_dir.value_or("none (OPWEAVE_CACHE_DIR sets one)"), "\n")};
  for (const auto& [name, why_absent, facts] : backends()) {
    Json& backend = report.json["backends"][name] = {{"available", why_absent.empty()}};
    if (!why_absent.empty()) backend["reason"] = why_absent;
    report.text += text(name, why_absent.empty() ? "" : ": absent, because ", why_absent, "\n");
    for (const auto& [fact, value] : facts) {
      backend[fact] = value;
      report.text += text("  ", fact, ": ", value, "\n");
    }
  }
  // A backend has registered its kernels by now. There are too many for the text.
  for (const OpDef* op : operators()) {
    Json& names = report.json["kernels"][op->name] = Json::array();
    for (const Kernel* kernel : kernels_of(op->name)) names.push_back(kernel->name);
  }
  return report;
}

}  // namespace opweave::cli
