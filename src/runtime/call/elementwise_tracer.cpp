// Turns a function of arrays into an elementwise program, by calling it on symbolic arrays.

#include <algorithm>
#include <cmath>
#include <deque>

#include "ops/elementwise/program_analysis.hpp"
#include "opweave/extend/text.hpp"
#include "runtime/call/recorder.hpp"

namespace opweave {
namespace {

class Tracer final : public Recorder {
 public:
  using Value = Elementwise::Value;

  /// A symbolic array that stands for a value. Its data handle is that value's address.
  Array array_of(Value value, const Spec& spec) {
    const Descriptor descriptor(spec.dtype, spec.shape);
    return {Storage::borrow(&values_.emplace_back(value), descriptor.extent().size(), device(), {}),
            descriptor};
  }

  Value value_of(const Array& array) {
    if (!array) fail(ErrorCode::invalid_argument, "an elementwise program got no array");
    if (array.device() == device()) return *reinterpret_cast<const Value*>(array.storage().data());
    const Peek peek;
    const auto known = std::ranges::find_if(operands_, [&](const Array& other) {
      return other.data() == array.data() && other.device() == array.device() &&
             other.descriptor() == array.descriptor();
    });
    if (known != operands_.end())
      return {Value::Kind::operand, static_cast<int>(known - operands_.begin())};
    operands_.push_back(array);
    return program_.add_operand();
  }

  void record(const Call& call, std::span<Array> results) override {
    const auto reject = [](const auto&... what) { fail(ErrorCode::unsupported, what...); };
    const Peek peek;
    if (!call.op.elementwise) reject("an elementwise program takes only elementwise operators");
    if (!call.epilogue_program().empty())
      reject("a step of an elementwise program has no epilogue");
    // Inference wants all the operands on one device.
    std::vector<Array> symbols;
    for (const Array& input : call.inputs)
      symbols.push_back(input ? array_of({}, {input.dtype(), input.shape()}) : Array());
    const Specs specs = infer({call.op, symbols, call.options, {}});
    if (specs.size() != results.size())
      fail(ErrorCode::invalid_argument, "got ", results.size(), " outputs, expected ",
           specs.size());
    const std::vector<Value> arguments = arguments_of(call);
    for (int i = 0; i < std::ssize(results); ++i) {
      if (call.outputs[i].destination)
        reject("a step of an elementwise program has no destination");
      results[i] = {};
      if (call.outputs[i].request == Request::skip) continue;
      if (specs.size() > 1 && specs[i].value().shape != call.inputs[0].shape())
        reject("an elementwise program cannot sum a gradient over the broadcast axes");
      results[i] = array_of(program_.apply(call.op, arguments, call.options, i), specs[i].value());
    }
  }

  Array view(const Array& /*array*/, const views::Recipe& /*recipe*/) override {
    fail(ErrorCode::unsupported, "an elementwise program cannot take a view of its values");
  }
  Array read(const Array& /*array*/) override {
    fail(ErrorCode::unsupported,
         "the values of an elementwise program cannot be read as it is traced");
  }

  /// A value's shape follows from those of the operands, which may be a graph's symbolic arrays.
  Sizes sizes_of(const Array& array) override {
    for (const Array& operand : operands_) opweave::sizes_of(operand).fix();
    const Peek peek;
    return array.shape();
  }

  Elementwise finish(const std::vector<Array>& results) {
    if (results.empty()) fail(ErrorCode::invalid_argument, "the elementwise program has no result");
    for (const Array& result : results) {
      const Value value = value_of(result);
      if (results.size() > 1 || value != program_.last()) program_.add_result(value);
    }
    return {program_, operands_};
  }

 private:
  std::vector<Value> arguments_of(const Call& call) {
    const auto is_single = [&](const Array& a) {
      return a.device() == Device{} && a.rank() == 0 && !is_operand(a);
    };
    std::vector<std::optional<DType>> dtypes;
    for (const Array& input : call.inputs)
      dtypes.push_back(is_single(input) ? std::nullopt : std::optional(input.dtype()));
    std::vector<Value> arguments;
    for (const Array& input : call.inputs) {
      const bool is_number = is_single(input) && input.dtype() == dtype_of_numbers(dtypes);
      const double number = is_number ? input.item<double>() : 0;
      const bool is_exact = is_floating(input.dtype()) || std::abs(number) < 0x1p53;
      arguments.push_back(is_number && is_exact ? Value(number) : value_of(input));
    }
    return arguments;
  }

  bool is_operand(const Array& array) const {
    return std::ranges::count(operands_, array.data(), &Array::data) > 0;
  }

  ElementwiseProgram program_;
  std::vector<Array> operands_;
  std::deque<Value> values_;
};

}  // namespace

Elementwise Elementwise::trace(const Body& body, std::span<const Array> inputs) {
  Tracer tracer;
  std::vector<Array> symbols;
  for (const Array& input : inputs) {
    const Recorder::Peek peek;
    const Value value = tracer.value_of(input);
    symbols.push_back(tracer.array_of(value, {input.dtype(), input.shape()}));
  }
  return tracer.finish(body(symbols));
}

Elementwise Elementwise::trace_epilogue(const Body& body, const Spec& result) {
  Tracer tracer;
  return tracer.finish(body(std::array{tracer.array_of(head(), result)}));
}

}  // namespace opweave
