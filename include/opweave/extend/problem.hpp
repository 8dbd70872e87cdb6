#pragma once

#include <bit>
#include <memory>
#include <string>
#include <vector>

#include "opweave/descriptor.hpp"
#include "opweave/elementwise.hpp"
#include "opweave/extend/op_def.hpp"
#include "opweave/output.hpp"
#include "opweave/policy.hpp"

namespace opweave {
class PlanningPolicy;
}  // namespace opweave

#pragma GCC visibility push(default)

namespace opweave {

/// Plans do not distinguish between alignments of this many bytes or more.
inline constexpr int kMaxAlignment = 16;

inline int alignment_of(std::uintptr_t address) {
  return 1 << std::countr_zero(address | kMaxAlignment);
}
inline int alignment_of(const void* data) {
  return alignment_of(reinterpret_cast<std::uintptr_t>(data));
}

/// Everything that a kernel may know when it plans. Its encoding is the cache key, so a plan
/// cannot depend on anything that the key lacks.
struct Problem {
  struct Input {
    Descriptor descriptor = {};  ///< Empty for an optional input that was left out.
    int alignment = kMaxAlignment;
    bool frozen = false;  ///< Its packed copy is cached, so only the first call converts it.
  };
  struct Result {
    /// `skip` also stands for an output that is empty or does not apply.
    Request request = Request::write;
    Descriptor destination = {};  ///< Empty if the result is a new array.
    int alignment = kMaxAlignment;
    /// The output's dtype and shape. They are inferred from the other fields, and so are not in the
    /// key.
    std::optional<Spec> spec = {};
    /// The destination is a view with wide gaps and needs a temporary, so the kernel is shown a
    /// dense one in its place.
    bool compact = false;
  };

  const OpDef* op = nullptr;
  Options settings;
  /// The operator's inputs, then the epilogue's operands.
  std::vector<Input> inputs;
  std::vector<Result> outputs;
  ElementwiseProgram epilogue;
  Device device;
  std::shared_ptr<const PlanningPolicy> planning;

  /// The operator's options. Run-time fields hold their defaults.
  template <class T>
  const T& options() const {
    return OptionsView(settings).as<T>();
  }
  /// The context's policy. Its run-time fields hold their defaults too.
  const Policy& policy() const;
  int threads() const { return static_cast<int>(policy().threads); }
  /// Whether those threads are sure to run all at once, so that one may wait for another. OpenMP's
  /// are, and those of a host's ThreadPool are not.
  bool has_team() const;

  /// The number of the operator's own inputs, absent ones included.
  int input_count() const { return static_cast<int>(inputs.size()) - epilogue.operand_count(); }
  const Descriptor& input(int i) const { return inputs[i].descriptor; }
  bool has(int i) const { return static_cast<bool>(inputs[i].descriptor); }

  bool wants(int output) const { return outputs[output].request != Request::skip; }
  bool accumulates(int output) const { return outputs[output].request == Request::accumulate; }
  const Descriptor& destination(int output = 0) const { return outputs[output].destination; }
  /// The dtype and shape of an output that this call has.
  const Spec& result(int output = 0) const;

  /// Names for messages: "weights", "arrays[2]", "epilogue[0]".
  std::string input_name(int i) const;
  std::string output_name(int i) const;

  void encode(Key& key) const;
};

/// "conv(x: f32[1, 3, 8, 8] nchw, weights: ..., stride=[2])".
std::string to_string(const Problem& problem);

}  // namespace opweave

#pragma GCC visibility pop
