// The parts of Array that may have to run a copy: views, conversions and freeze.

#include "runtime/array_views.hpp"

#include "opweave/extend/importing.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/movement.hpp"
#include "plan/backends.hpp"
#include "runtime/call/recorder.hpp"
#include "runtime/context_state.hpp"

namespace opweave {
namespace {

const Descriptor& described(const Array& array, std::string_view function) {
  if (!array) fail(ErrorCode::invalid_argument, function, ": got no array");
  const Recorder::Peek peek;
  return array.descriptor();
}

Array view_of(const Array& array, const views::View& view) {
  const std::int64_t offset = array.data() - array.storage().data();
  const Array result(array.storage(), view.descriptor,
                     view.descriptor.size() == 0 ? 0 : offset + view.offset);
  return array.is_read_only() ? result.as_read_only() : result;
}

/// New memory that is about to be filled, and will then be kept for long.
Array lasting_array(const Descriptor& descriptor, Device device) {
  const ContextState& context = ContextState::current();
  const ByteRange extent = descriptor.extent();
  const Storage storage = context.memory.allocate_lasting(extent.size(), device);
  if (device == Device{})
    map_pages(storage.data(), extent.size(), static_cast<int>(context.policy.threads));
  return {storage, descriptor, -extent.begin};
}

}  // namespace

Array view_or_copy(const Array& array, const views::Recipe& recipe) {
  const std::string_view function = to_string(recipe.kind);
  if (is_symbolic(array)) return Recorder::of(array).view(array, recipe);
  if (const auto view = apply(recipe, described(array, function))) return view_of(array, *view);
  ContextState& context = ContextState::current();
  if (context.policy.strict) {
    fail(ErrorCode::strict, function, ": the strict policy forbids a copy, and no view of ",
         array.descriptor(), " gives this result");
  }
  const Array plain = array.to({array.dtype(), array.shape()});
  ++context.stats.reorders;
  const Array source = array.is_frozen() ? PackedWeights::snapshot(plain) : plain.as_read_only();
  if (const auto view = apply(recipe, source.descriptor())) return view_of(source, *view);
  fail(ErrorCode::internal, function, ": a row-major array has every view");
}

Array Array::index(std::int64_t axis, std::int64_t i) const {
  return view_or_copy(*this, {views::Recipe::Kind::index, {axis, i}});
}

Array Array::slice(std::int64_t axis, const Slice& range) const {
  return view_or_copy(*this, {views::Recipe::Kind::slice, axis, range});
}

Array Array::permute(const Dims& axes) const {
  return view_or_copy(*this, {views::Recipe::Kind::permute, axes});
}

Array Array::transpose(std::int64_t a, std::int64_t b) const {
  return permute(views::exchanged_axes(described(*this, "transpose"), a, b));
}

Array Array::reshape(const Shape& shape) const {
  return view_or_copy(*this, {views::Recipe::Kind::reshape, shape});
}

Array Array::broadcast_to(const Shape& shape) const {
  return view_or_copy(*this, {views::Recipe::Kind::broadcast, shape});
}

Array Array::to(const Descriptor& descriptor) const {
  described(*this, "to");
  if (!descriptor) fail(ErrorCode::invalid_argument, "to: got no descriptor");
  // In a graph, layouts are the engine's to choose.
  if (is_symbolic(*this) && descriptor.shape() == descriptor_.shape())
    return copy(*this, {descriptor.dtype()});
  return copy(*this, {descriptor.dtype()},
              into(ContextState::current().memory.allocate(descriptor, device())));
}

Array Array::to_layout(std::string_view layout) const {
  const Descriptor& from = described(*this, "to_layout");
  return to({from.dtype(), from.shape(), layout});
}

Array Array::astype(DType dtype) const {
  const Descriptor& from = described(*this, "astype");
  return to(from.like(dtype, from.shape()));
}

void Array::copy_out(void* values, DType dtype) const {
  const Descriptor& from = described(*this, "to_vector");
  copy(device() == Device{} ? *this : to(Device{}), {dtype},
       into(borrow(values, {dtype, from.shape()})));
}

Array lasting_copy(const Array& array, const Descriptor& descriptor) {
  return copy(array, {descriptor.dtype()}, into(lasting_array(descriptor, array.device())));
}

Array freeze_from(DType dtype, const Shape& shape, const ReadBytes& read) {
  const Array array = lasting_array({dtype, shape}, {});
  std::byte* const data = array.mutable_data();
  parallel_for_bytes(
      array.descriptor().extent().size(), static_cast<int>(ContextState::current().policy.threads),
      [&](std::int64_t begin, std::int64_t end) { read(begin, {data + begin, data + end}); });
  return PackedWeights::snapshot(array);
}

Array freeze(const Array& array) {
  const Descriptor& from = described(array, "freeze");
  if (array.is_frozen()) return array;
  if (is_symbolic(array)) return copy(array).as_read_only();
  return PackedWeights::snapshot(
      lasting_copy(array, from.is_dense() ? from : from.like(from.dtype(), from.shape())));
}

}  // namespace opweave
