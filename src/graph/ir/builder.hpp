#pragma once

#include <deque>
#include <map>
#include <memory>

#include "graph/ir/interpreter.hpp"
#include "runtime/call/recorder.hpp"

namespace opweave::graph {

/// Writes a Function from the calls that are made on its symbolic arrays. A graph's body and the
/// passes both build through it.
class Builder final : public Recorder {
 public:
  /// `leaves` is asked only when an array is read.
  explicit Builder(Leaves leaves, std::vector<Constant> constants = {});

  Function& function() { return function_; }

  /// No array for kNone.
  Array array_of(ValueId value);
  /// An ordinary array becomes a literal, and equal ones the same.
  ValueId id_of(const Array& array);

  void record(const Call& call, std::span<Array> results) override;
  Array view(const Array& array, const views::Recipe& recipe) override;
  Array read(const Array& array) override;

 private:
  /// A symbolic array's data handle is the address of one of these. A write to the array makes it
  /// stand for another value.
  struct Symbol {
    ValueId value;
    /// It is a leaf, a view or viewed, so a write would have to show elsewhere too.
    bool is_shared;
    /// Expires with the last copy of the array, which may outlive this builder.
    std::weak_ptr<void> token = {};
  };

  Symbol& symbol_of(const Array& array) const;
  /// Whether the body still has an array that stands for this value.
  bool is_held(ValueId value) const;
  void check_destination(const Call& call, const Output& output, const Spec& spec) const;

  Function function_;
  Interpreter reader_;
  std::deque<Symbol> symbols_;
  /// For each value, the symbol that was last made to stand for it, if any.
  std::vector<const Symbol*> last_symbols_;
  std::map<std::string, ValueId> literals_;
};

}  // namespace opweave::graph
