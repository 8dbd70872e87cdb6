#pragma once

#include <deque>
#include <map>

#include "graph/interpreter.hpp"
#include "runtime/recorder.hpp"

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
  };

  Symbol& symbol_of(const Array& array) const;
  void check_destination(const Call& call, const Output& output, const Spec& spec) const;

  Function function_;
  Interpreter reader_;
  std::deque<Symbol> symbols_;
  std::map<std::string, ValueId> literals_;
};

}  // namespace opweave::graph
