#include "opweave/stream.hpp"

#include "core/bad_data.hpp"
#include "core/driver.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

template <class StreamOrEvent>
void report_bad_data(StreamOrEvent& finished) {
  if (ReportHold::is_active()) return;
  if (const std::optional<Error> error = finished.take_bad_data()) throw LateError(*error);
}

}  // namespace

bool Event::is_reached() const {
  if (!driver_) return true;
  if (!driver_->is_reached()) return false;
  report_bad_data(*driver_);
  return true;
}

void Event::synchronize() const {
  if (!driver_) return;
  driver_->synchronize();
  report_bad_data(*driver_);
}

double Event::seconds_since(const Event& earlier) const {
  if (!driver_ || !earlier.driver_) {
    fail(ErrorCode::invalid_argument,
         "seconds_since: got an event of the CPU, expected two that a device's stream recorded");
  }
  earlier.synchronize();
  synchronize();
  return driver_->seconds_since(*earlier.driver_);
}

Stream Stream::default_of(Device device) {
  if (device.type == DeviceType::cpu) return {};
  return Stream(driver_of(device).default_stream(device.index));
}

Stream Stream::create(Device device) {
  if (device.type == DeviceType::cpu) return {};
  return Stream(driver_of(device).create_stream(device.index));
}

Stream Stream::borrow(void* handle, Device device, std::function<void()> release) {
  if (device.type == DeviceType::cpu)
    fail(ErrorCode::device, "Stream::borrow: the device is cpu, expected one that has streams");
  return Stream(driver_of(device).borrow_stream(device.index, handle, std::move(release)));
}

Device Stream::device() const { return driver_ ? driver_->device : Device{}; }
void* Stream::handle() const { return driver_ ? driver_->handle : nullptr; }
bool Stream::is_capturing() const { return driver_ && driver_->capture_id() != 0; }

void Stream::synchronize() const {
  if (!driver_) return;
  driver_->synchronize();
  report_bad_data(*driver_);
}

Event Stream::record() const {
  Event event;
  if (driver_) event.driver_ = driver_->record();
  return event;
}

void Stream::wait(const Event& event) const {
  if (!driver_) return event.synchronize();
  if (!event.driver_) return;
  driver_->wait(*event.driver_);
  driver_->inherit_reports(event.driver_.get());
}

void Stream::wait(const Stream& other) const {
  if (device() != other.device() || handle() != other.handle()) wait(other.record());
}

device_pool::Usage device_pool::usage(Device device) {
  return device.type == DeviceType::cpu ? Usage{} : driver_of(device).pool_usage(device.index);
}

void device_pool::trim(Device device) {
  if (device.type != DeviceType::cpu) driver_of(device).trim_pool(device.index);
}

}  // namespace opweave
