#include "backends/cuda/elementwise/compiled_programs.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/elementwise/modules.hpp"
#include "backends/cuda/elementwise/nvrtc.hpp"
#include "backends/cuda/elementwise/program_source.hpp"
#include "plan/cache/record.hpp"

namespace opweave::cuda {
namespace {

using Serialized = std::shared_ptr<const std::string>;

constexpr std::string_view kInterpreted = "interpreted";
/// The entry of a policy's `deny` under which every kernel interprets its programs.
constexpr std::string_view kCompiler = "cuda/nvrtc";

/// The serialized form of a plan with compiled programs.
struct Envelope {
  /// Tells an envelope from what a vendor's kernel serialized by itself.
  static constexpr std::string_view kMark = "opweave.programs";

  std::string encode() const {
    ByteWriter writer{std::string(kMark)};
    writer.string(inner);
    for (const auto& [key, image] : images) {
      writer.string(key);
      writer.string(image);
    }
    return writer.bytes;
  }

  static Envelope decode(std::string_view bytes) {
    if (!bytes.starts_with(kMark)) return {bytes};
    ByteReader reader(bytes.substr(kMark.size()));
    Envelope envelope{reader.string()};
    while (!reader.at_end()) {
      const std::string_view key = reader.string();
      envelope.images[key] = reader.string();
    }
    return envelope;
  }

  /// What the kernel itself serialized, or nothing.
  std::string_view inner = {};
  /// Each module's image, by its key.
  std::map<std::string_view, std::string_view> images = {};
};

/// Collects the programs that one planning function makes passes of. Those are made at any depth
/// of it, by code that the CPU shares, so they find the collector through their thread.
class Collector {
 public:
  enum class Mode : std::uint8_t { compile, interpret };

  Collector(const Problem& problem, Mode mode, Envelope stored = {})
      : device_(problem.device.index),
        mode_(std::ranges::count(problem.policy().deny, kCompiler) > 0 ? Mode::interpret : mode),
        stored_(std::move(stored)),
        outer_(std::exchange(current, this)) {}
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector() { current = outer_; }

  std::optional<kernels::cuda::CompiledTape> add(const kernels::Tape& tape) {
    const Module* const module = mode_ == Mode::compile ? module_of(tape) : nullptr;
    if (module == nullptr) {
      interprets_ = true;
      return std::nullopt;
    }
    used_.images[module->key] = module->image;
    return module->kernels;
  }

  bool interprets() const { return interprets_; }

  /// Puts the programs' code into the plan's serialized form, and says how they run.
  Plan finish(Plan plan) {
    if (used_.images.empty() && !interprets_) return plan;
    plan.detail += text(plan.detail.empty() ? "" : ", ",
                        interprets_ ? "interpreted program" : "compiled program");
    if (used_.images.empty()) return plan;
    if (plan.serialized) used_.inner = *plan.serialized;
    plan.serialized = std::make_shared<const std::string>(used_.encode());
    plan.footprint += std::ssize(*plan.serialized);
    return plan;
  }

  static inline thread_local Collector* current = nullptr;

 private:
  const Module* module_of(const kernels::Tape& tape) const {
    const int architecture = facts_of(device_).architecture;
    const std::string source = program_source(tape);
    const std::string key = nvrtc::key_of(source, architecture);
    return find_or_load_module(key, device_, [&] {
      const auto stored = stored_.images.find(key);
      return stored != stored_.images.end() ? std::string(stored->second)
                                            : nvrtc::compile(source, architecture);
    });
  }

  int device_;
  Mode mode_;
  Envelope stored_;
  Envelope used_;
  bool interprets_ = false;
  Collector* outer_;
};

// In these functions, `inner` is the kernel as it was before it was wrapped. A single operator has
// no program, and its passes keep the kernels that the library was built with.

Plan plan(const Kernel& inner, const Problem& problem, const std::string& variant) {
  if (problem.epilogue.empty()) return inner.plan(problem, variant);
  const bool interprets = variant == kInterpreted;
  Collector collector(problem, interprets ? Collector::Mode::interpret : Collector::Mode::compile);
  return collector.finish(inner.plan(problem, interprets ? "" : variant));
}

Plan restore(const Kernel& inner, const Problem& problem, const std::string& variant,
             const Serialized& serialized) {
  const Envelope stored = Envelope::decode(*serialized);
  const auto restore_inner = [&] {
    if (stored.inner.empty() || !inner.restore) return inner.plan(problem, variant);
    return inner.restore(problem, variant, std::make_shared<const std::string>(stored.inner));
  };
  if (problem.epilogue.empty()) return restore_inner();
  Collector collector(problem, Collector::Mode::compile, stored);
  return collector.finish(restore_inner());
}

std::vector<std::string> variants(const Kernel& inner, const Problem& problem) {
  if (problem.epilogue.empty()) return {""};
  Collector collector(problem, Collector::Mode::interpret);
  inner.plan(problem, "");
  if (!collector.interprets()) return {""};
  return {"", std::string(kInterpreted)};
}

}  // namespace

void compile_programs_of(Kernel& kernel) {
  const Kernel inner = kernel;
  kernel.plan = std::bind_front(plan, inner);
  kernel.restore = std::bind_front(restore, inner);
  if (!inner.variants) kernel.variants = std::bind_front(variants, inner);
}

std::optional<kernels::cuda::CompiledTape> compiled_for_this_plan(const kernels::Tape& tape) {
  return Collector::current != nullptr ? Collector::current->add(tape) : std::nullopt;
}

}  // namespace opweave::cuda
