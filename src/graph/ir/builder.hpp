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
  /// `leaves` is called only when a symbolic array's elements are read.
  explicit Builder(Leaves leaves, std::vector<Constant> constants = {});

  Function& function() { return function_; }

  /// A new symbolic array that stands for `value`. Gives no array for kNone.
  Array array_of(ValueId value);
  /// The value that a symbolic array stands for. An ordinary array becomes a literal constant, and
  /// arrays with equal contents share one.
  ValueId id_of(const Array& array);

  void record(const Call& call, std::span<Array> results) override;
  Array view(const Array& array, const views::Recipe& recipe) override;
  Array read(const Array& array) override;

 private:
  /// The identity of a symbolic array, whose data handle is the address of its Symbol. Values are
  /// never overwritten, so a write to the array makes the Symbol stand for a new value.
  struct Symbol {
    ValueId value;
    /// Whether the array is an input, a constant, a view or the source of a view. It then cannot be
    /// a destination, because the write would have to show in other arrays too.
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
