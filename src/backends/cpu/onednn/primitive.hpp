#pragma once

#include <any>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/onednn/descriptors.hpp"
#include "backends/cpu/onednn/kernels.hpp"

namespace opweave::onednn {

/// The kernel "onednn.<op>". It plans under the problem's thread count, and declines what oneDNN
/// rejects.
Kernel kernel(const std::string& op, decltype(Kernel::plan) plan,
              decltype(Kernel::variants) variants = {});

/// The attributes of every primitive: the policy's precision, and a user scratchpad, which makes a
/// primitive safe to share between threads.
dnnl::primitive_attr attributes(const Problem& problem);

/// Declines operands that oneDNN would mishandle or that no fast primitive takes: empty ones, f64
/// and axes too long for its 32-bit counters.
void require_ordinary_operands(const Problem& problem);

/// A oneDNN primitive with its arguments in a fixed order. Immutable.
class Primitive {
 public:
  /// `arguments` are DNNL_ARG_ values. Declines oneDNN's own slow reference code, unless
  /// `any_speed`.
  Primitive(const dnnl::primitive_desc_base& desc, std::vector<int> arguments, int threads,
            bool any_speed = false);

  const std::string& name() const { return name_; }
  /// A multiple of kStorageAlignment.
  std::int64_t workspace() const { return workspace_; }

  /// `data` has an address for each argument. Primitives of one plan may share its `state`. The
  /// result is right for any number of threads, except that a recurrent primitive needs as many as
  /// were planned.
  void run(std::span<const void* const> data, void* workspace, std::any& state) const;
  void run(std::initializer_list<const void*> data, void* workspace, std::any& state) const {
    run(std::span(data), workspace, state);
  }

 private:
  struct ExecutionState;
  ExecutionState& execution_state(std::any& state) const;

  dnnl::primitive primitive_;
  std::vector<int> arguments_;
  std::string name_;
  std::int64_t workspace_;
  int threads_;
};

/// A primitive that copies between two layouts. Its arguments are the source and the target.
Primitive reorder(const Desc& from, const Desc& to, int threads);

}  // namespace opweave::onednn
