#include "opweave/transfer.hpp"

#include "core/driver.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/movement.hpp"
#include "runtime/call/recorder.hpp"
#include "runtime/context_state.hpp"

namespace opweave {
namespace {

void check(const Array& from, const Array& to) {
  if (!from || !to) fail(ErrorCode::invalid_argument, "transfer: got no array");
  if (to.dtype() != from.dtype())
    fail(ErrorCode::dtype, "transfer: to has dtype ", to.dtype(), ", expected ", from.dtype());
  if (to.shape() != from.shape())
    fail(ErrorCode::shape, "transfer: to has shape ", to.shape(), ", expected ", from.shape());
  if (to.is_read_only() && to.size() > 0)
    fail(ErrorCode::read_only, "transfer: to is read-only, expected an array that can be written");
}

bool is_contiguous(const Descriptor& d) { return d.is_dense() && !d.is_opaque(); }

/// The layout in which the bytes are copied between the devices. If only one side has to convert,
/// the CPU's layout is preferred, so that the faster GPU does the converting.
Descriptor layout_in_transit(const Array& from, const Array& to) {
  const bool from_first = from.device().type == DeviceType::cpu;
  for (const Array* side : {from_first ? &from : &to, from_first ? &to : &from}) {
    if (is_contiguous(side->descriptor())) return side->descriptor();
  }
  return {from.dtype(), from.shape()};
}

/// Whoever reads a result must learn of bad data in the work that made it, even if the application
/// ordered the streams by its own means. Nothing says which streams wrote to borrowed memory.
void inherit_reports(const Storage& result, DriverStream& reader) {
  if (const std::shared_ptr<DriverMemory>& memory = driver_memory(result)) {
    memory->pass_reports_to(reader);
  } else {
    reader.inherit_reports(nullptr);
  }
}

void move_bytes(const Array& from, const Array& to, bool wait) {
  const Stream source = current_stream(from.device());
  const Stream target = current_stream(to.device());
  const bool between_devices = driver_of(source) != nullptr && driver_of(target) != nullptr;
  const Stream& mover = driver_of(target) != nullptr ? target : source;
  const bool capturing = source.is_capturing() || target.is_capturing();
  if (capturing && (wait || between_devices)) {
    fail(ErrorCode::invalid_argument, "transfer: the stream is being captured, expected a ",
         "non-blocking copy in one layout to or from the CPU");
  }
  if (capturing)
    driver_of(mover)->keep_for_graph(std::make_shared<std::pair<Array, Array>>(from, to));
  if (between_devices) target.wait(source);
  if (driver_of(source) != nullptr) inherit_reports(from.storage(), *driver_of(mover));
  from.storage().note_use(mover);
  to.storage().note_use(mover);
  driver_of(mover)->copy(to.mutable_data(), to.device(), from.data(), from.device(),
                         to.descriptor().extent().size());
  // Later work on the source's device may overwrite `from`, so it must wait for the copy.
  if (between_devices) return source.wait(target);
  if (wait) mover.synchronize();
}

}  // namespace

void transfer(const Array& from, const Array& to, const TransferOptions& options) {
  check(from, to);
  if (from.device() == to.device()) {
    copy(from, {}, into(to));
    return;
  }
  if (to.size() == 0) return;
  ContextState& context = ContextState::current();
  const Descriptor layout = layout_in_transit(from, to);
  const auto stand_in = [&](const Array& array) {
    if (array.descriptor().matches(layout)) return Array();
    if (context.policy.strict) {
      fail(ErrorCode::strict, "transfer: the strict policy forbids a reorder between ",
           from.descriptor(), " and ", to.descriptor());
    }
    ++context.stats.reorders;
    return context.memory.allocate(layout, array.device());
  };
  const Array sent = stand_in(from);
  const Array received = stand_in(to);
  const auto on_host = [](const Array& array) {
    return array && array.device().type == DeviceType::cpu;
  };
  if (sent) copy(from, {}, into(sent));
  move_bytes(sent ? sent : from, received ? received : to,
             options.blocking || on_host(sent) || on_host(received));
  if (received) copy(received, {}, into(to));
}

Array Array::to(Device device) const {
  if (!*this) fail(ErrorCode::invalid_argument, "to: got no array");
  if (is_symbolic(*this)) return Recorder::of(*this).read(*this).to(device);
  const Array result = ContextState::current().memory.allocate(
      is_contiguous(descriptor_) ? descriptor_ : descriptor_.like(dtype(), shape()), device);
  transfer(*this, result);
  return result;
}

}  // namespace opweave
