// Each probe runs in every floating dtype but f64, in both layouts and with each kind of
// destination, on every family of kernels that takes it. Verify mode compares each result with the
// reference's.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "commands.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/info.hpp"
#include "probes.hpp"

namespace opweave::cli {
namespace {

constexpr std::size_t kFailuresShown = 3;

enum class Target : std::uint8_t { new_array, in_place, accumulating };

struct Variation {
  const char* layout;
  Target target;
};

std::string to_string(const Variation& variation) {
  static constexpr const char* kTargets[] = {"into a new array", "in place", "accumulating"};
  return text(variation.layout, ", ", kTargets[static_cast<int>(variation.target)]);
}

struct Tally {
  std::int64_t calls = 0;
  std::set<std::string> families;
  std::vector<std::string> failures;
};

class DeviceTest {
 public:
  /// Throws if the device cannot be used.
  explicit DeviceTest(Device device) : device_(device) { current_stream(device); }

  Tally run(const ProbeGroup& group) {
    Tally tally;
    for (const Probe& probe : group.probes) {
      for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
        for (const ProbeCall& call : calls_of(probe, dtype)) {
          for (const char* layout : {"row_major", "channels_last"}) {
            for (const Target target : {Target::new_array, Target::in_place, Target::accumulating})
              run(call, dtype, {layout, target}, tally);
          }
        }
      }
    }
    return tally;
  }

 private:
  void run(const ProbeCall& call, DType dtype, const Variation& variation, Tally& tally) {
    const std::string name = text(call.op->name, " in ", dtype, ", ", variation, ": ");
    std::vector<std::string> refusals;
    const std::set<std::string> families = families_of(*call.op);
    for (const std::string& family : families) {
      try {
        if (!verify(call, variation, family)) return;
        tally.families.insert(family);
      } catch (const Error& error) {
        if (error.code() == ErrorCode::unsupported) {
          refusals.emplace_back(error.what());
          continue;
        }
        tally.failures.push_back(name + error.what());
      }
      ++tally.calls;
    }
    // If every family declines, that is a failure only on a GPU: the CPU can fall back to the
    // reference.
    if (refusals.size() == families.size() && device_.type != DeviceType::cpu) {
      tally.failures.push_back(text(name, "no kernel takes it. ", join(refusals, " ")));
      ++tally.calls;
    }
  }

  std::set<std::string> families_of(const OpDef& op) const {
    std::set<std::string> families;
    for (const Kernel* kernel : kernels_of(op.name)) {
      if (kernel->device == device_.type && !kernel->is_reference)
        families.insert(kernel->name.substr(0, kernel->name.find('.')));
    }
    return families;
  }

  /// Throws unless the call gives the reference's results. Returns false if the variation does not
  /// apply to the call.
  bool verify(ProbeCall call, const Variation& variation, const std::string& family) {
    const auto place = [&](Array& array) {
      if (array) array = array.to_layout(variation.layout).to(device_);
    };
    std::ranges::for_each(call.inputs, place);
    std::vector operands(call.epilogue.operands().begin(), call.epilogue.operands().end());
    std::ranges::for_each(operands, place);
    call.epilogue = {call.epilogue.program(), operands};

    const Specs specs = infer(call.view({}));
    const Spec& result = *specs[0];
    std::vector<Output> outputs(specs.size());
    if (variation.target == Target::in_place) {
      const auto input = std::ranges::find_if(call.inputs, [&](const Array& array) {
        return array && array.dtype() == result.dtype && array.shape() == result.shape;
      });
      if (input == call.inputs.end()) return false;
      outputs[0] = into(*input);
    } else if (variation.target == Target::accumulating) {
      const std::vector<float> ones(result.shape.product(), 1);
      outputs[0] = add_to(Array::from_values(result.shape, ones).astype(result.dtype));
      place(outputs[0].destination);
    }

    const Policy policy{.only = {family}, .cache_dir = "", .verify = true, .device = device_};
    const Context::Scope scope(contexts_.try_emplace(family, policy).first->second);
    std::vector<Array> results(outputs.size());
    invoke(call.view(outputs), results);
    return true;
  }

  Device device_;
  std::map<std::string, Context> contexts_;
};

std::string padded(std::string word, std::size_t width) {
  word.resize(std::max(word.size(), width), ' ');
  return word;
}

std::string lines_of(const std::string& group, const Tally& tally) {
  const std::size_t failed = tally.failures.size();
  std::string lines = text("  ", padded(group, 17), padded(failed == 0 ? "ok" : "FAILED", 8),
                           failed == 0 ? "" : text(failed, " of "), tally.calls, " calls",
                           tally.families.empty() ? "" : " on ", join(tally.families), "\n");
  for (std::size_t i = 0; i < std::min(failed, kFailuresShown); ++i)
    lines += text("    ", printable(tally.failures[i]), "\n");
  if (failed > kFailuresShown)
    lines += text("    and ", failed - kFailuresShown, " more, which --json lists\n");
  return lines;
}

/// The CPU and every GPU. The report gets the reason if there is no GPU.
std::vector<Device> find_devices(Report& report) {
  std::vector<Device> devices = {Device{}};
  for (const auto& [name, why_absent, facts] : backends()) {
    if (!why_absent.empty()) {
      report.json["absent"][name] = why_absent;
      report.text += text(name, ": not tested, because ", why_absent, "\n");
    }
    for (const auto& [fact, value] : facts) {
      if (fact.starts_with(name + ":")) devices.push_back(parse_device(fact));
    }
  }
  return devices;
}

}  // namespace

Report selftest(const std::optional<std::string>& device_name,
                const std::function<void(const std::string&)>& show) {
  Report report;
  const std::vector<Device> devices =
      device_name ? std::vector{parse_device(*device_name)} : find_devices(report);
  show(std::exchange(report.text, ""));
  std::int64_t calls = 0;
  std::size_t failed = 0;
  for (const Device device : devices) {
    Json& json = report.json["devices"][text(device)];
    show(text(device, "\n"));
    try {
      DeviceTest test(device);
      for (const ProbeGroup& group : probe_groups()) {
        const Tally tally = test.run(group);
        json[group.name] = {
            {"calls", tally.calls}, {"kernels", tally.families}, {"failures", tally.failures}};
        show(lines_of(group.name, tally));
        calls += tally.calls;
        failed += tally.failures.size();
      }
    } catch (const Error& error) {
      json["error"] = error.what();
      show(text("  FAILED: ", error.what(), "\n"));
      ++failed;
    }
  }
  report.succeeded = failed == 0;
  report.json.update({{"calls", calls}, {"failed", failed}});
  report.text += text(calls, " calls checked against the reference: ", failed,
                      failed == 1 ? " failure\n" : " failures\n");
  return report;
}

}  // namespace opweave::cli
