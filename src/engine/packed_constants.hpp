#pragma once

#include "engine/files/weights_file.hpp"
#include "graph/ir/weights.hpp"
#include "graph/lower/program.hpp"
#include "opweave/context.hpp"

namespace opweave::graph {

/// The arrays for a list of Program::Form, in the same order. Each is a "form": a constant value,
/// folded and packed in the layout that a step reads. Immutable.
using Forms = std::vector<std::shared_ptr<const Array>>;

/// Finds or makes the forms, and calls operators under the current context to do so.
///
/// A form is identified by its recipe, layout and device, and exists once in the process. So other
/// shapes and other engines share it, and a refit remakes only the forms that it changes. If a
/// weight can be recovered from its new form, only that form is kept and the original is dropped.
///
/// With a `file`, forms are taken from that, and those that it lacks are moved into it.
Forms make_forms(const Function& function, std::span<const Program::Form> wanted,
                 const Weights& weights, Device device, Stats& stats, WeightsFile* file = nullptr);

/// The memory that a form takes. One that is a weight or a literal itself, or a view of one, takes
/// none of its own.
inline std::int64_t own_bytes(const Array& form) {
  return form.is_read_only() ? 0 : form.descriptor().extent().size();
}

/// The forms that any program of one function has used. Immutable once it is shared.
class KnownForms {
 public:
  /// Nothing if one of them is missing.
  std::optional<Forms> find(std::span<const Program::Form> wanted) const;
  void add(std::span<const Program::Form> wanted, const Forms& forms);

  const std::vector<Program::Form>& list() const { return list_; }
  const Forms& forms() const { return forms_; }

 private:
  std::optional<std::size_t> index_of(const Program::Form& wanted) const;

  std::vector<Program::Form> list_;
  Forms forms_;
  /// For each value, its indices in the two lists above.
  std::vector<std::vector<std::size_t>> by_value_;
};

}  // namespace opweave::graph
