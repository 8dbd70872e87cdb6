#pragma once

#include <deque>
#include <map>
#include <memory>

#include "graph/ir/interpreter.hpp"
#include "graph/sizes/arithmetic.hpp"
#include "runtime/call/recorder.hpp"

namespace opweave::graph {

/// Writes a Function from the calls that are made on its symbolic arrays. A graph's body and the
/// passes both build through it.
class Builder : public Recorder {
 public:
  /// `constants` is called only when a constant's elements are read.
  explicit Builder(Leaves constants, std::vector<Constant> known = {});
  ~Builder() override;

  /// This thread's innermost builder, and that of a symbolic array. They throw if there is none.
  static Builder& current();
  static Builder& of(const Array& symbolic);

  Function& function() { return function_; }

  /// A new symbolic array that stands for `value`. Gives no array for kNone.
  Array array_of(ValueId value);
  /// An array with these elements, which is ordinary if they are all numbers. It gets nodes only if
  /// a call needs it as data.
  Array array_of(SizeArray sizes);
  /// The value that a symbolic array stands for. An ordinary array becomes a literal constant, and
  /// arrays with equal contents share one.
  ValueId id_of(const Array& array);
  /// For a symbolic array, these are `opweave::is_constant` and `is_known_while_tracing`.
  bool is_constant(const Array& array) const { return !is_size_array(array) && is_known(array); }
  bool is_known(const Array& array) const;

  void record(const Call& call, std::span<Array> results) final { record(call, {}, results); }
  void record(const Call& call, std::vector<SizeOption> sizes, std::span<Array> results);
  Array view(const Array& array, const views::Recipe& recipe) final {
    return view(array, recipe, {});
  }
  Array view(const Array& array, const views::Recipe& recipe, std::vector<SizeOption> sizes);
  Sizes sizes_of(const Array& array) final;
  Array read(const Array& array) final;
  Sizes read_sizes(const Array& array);
  bool records_random_calls() const final { return true; }
  void note_eager_call(const Call& call) final;

 protected:
  /// Lets a trace change the options of a call that its body has made.
  virtual void adjust_options(Node& /*node*/) {}
  /// These read a value that depends on an input. Only a trace can.
  virtual Array read_data(ValueId value);
  virtual Sizes read_data_as_sizes(ValueId value);
  /// The values that the body still has arrays for, in the order in which it got those.
  std::vector<ValueId> held_values() const;

 private:
  /// The identity of a symbolic array, whose data handle is the address of its Symbol. Values are
  /// never overwritten, so a write to the array makes the Symbol stand for a new value.
  struct Symbol {
    /// kNone if the array is `sizes`.
    ValueId value;
    /// Whether the array is an input, a constant, a view or the source of a view. It then cannot be
    /// a destination, because the write would have to show in other arrays too.
    bool is_shared;
    /// Expires with the last copy of the array, which may outlive this builder.
    std::weak_ptr<void> token = {};
    SizeArray sizes = {};
  };

  Array array_for(Symbol symbol, const Spec& spec);
  Symbol& symbol_of(const Array& array) const;
  bool is_size_array(const Array& array) const;
  Type type_of(const Array& array) const;
  /// Whether the body still has an array that stands for this value.
  bool is_held(ValueId value) const;
  /// The result of a call that is only arithmetic on sizes, or no array for any other call.
  Array compute_sizes(const Call& call);
  ValueId add_nodes_for(const SizeArray& array);
  void check_destination(const Call& call, const Output& output, const Type& type) const;

  Builder* outer_;
  Function function_;
  Interpreter reader_;
  std::deque<Symbol> symbols_;
  /// For each value, the symbol that was last made to stand for it, if any.
  std::vector<const Symbol*> last_symbols_;
  std::map<std::string, ValueId> literals_;
};

/// A view of any array. `sizes` take the place of the recipe's arguments, and may be symbolic.
Array view_with_sizes(const Array& x, const views::Recipe& recipe,
                      const std::vector<SizeOption>& sizes);

}  // namespace opweave::graph
