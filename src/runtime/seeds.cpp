#include "runtime/seeds.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "opweave/seed.hpp"
#include "runtime/context_state.hpp"

namespace opweave {
namespace {

const Field* run_time_integer(const OpDef& op, std::string_view name) {
  const std::vector<Field>& fields = op.options.fields;
  const auto found = std::ranges::find(fields, name, &Field::name);
  const bool fits = found != fields.end() && found->run_time &&
                    found->type == Field::Type::integer && (!found->optional || op.is_random);
  return fits ? &*found : nullptr;
}

}  // namespace

const Field* seed_field(const OpDef& op) { return run_time_integer(op, "seed"); }

bool lacks_seed(const OpDef& op, OptionsView options) {
  const Field* const seed = op.is_random ? seed_field(op) : nullptr;
  return seed != nullptr && seed->get(options.data()) == Value();
}

std::int64_t fresh_seed() {
  // A generator of our own would repeat its parent's numbers in a forked process.
  std::int64_t seed = 0;
  if (::getentropy(&seed, sizeof seed) != 0)
    fail(ErrorCode::internal, "the system gave no random seed");
  return seed;
}

bool reads_device_seeds(const Kernel& kernel) {
  return kernel.name.starts_with("cuda.") || kernel.name.starts_with("cudnn.");
}

std::optional<Options> with_device_seed(const OpDef& op, const Kernel& kernel, OptionsView options,
                                        Queue* queue) {
  const Field* const seed = seed_field(op);
  const Field* const offset = run_time_integer(op, "offset");
  if (queue == nullptr || seed == nullptr || offset == nullptr || !reads_device_seeds(kernel))
    return std::nullopt;
  const RandomCall call{
      std::get<std::int64_t>(seed->get(options.data())),
      std::get<std::int64_t>(offset->get(options.data())),
      op.name.ends_with("_backward") ? RandomCall::Pass::backward : RandomCall::Pass::forward};
  Options result;
  result.assign(op, options);
  seed->put(result.data(), device_queue(*queue).read_seed(call));
  return result;
}

SeedScope::SeedScope(const Array& seed) {
  if (!seed) fail(ErrorCode::invalid_argument, "SeedScope: got no array");
  if (seed.dtype() != DType::i64)
    fail(ErrorCode::dtype, "SeedScope: seed has dtype ", seed.dtype(), ", expected i64");
  if (seed.size() != 1)
    fail(ErrorCode::shape, "SeedScope: seed has shape ", seed.shape(), ", expected one element");
  if (seed.device().type != DeviceType::cuda)
    fail(ErrorCode::device, "SeedScope: seed is on ", seed.device(), ", expected a GPU");
  if (alignment_of(seed.data()) < size_of(DType::i64))
    fail(ErrorCode::invalid_argument, "SeedScope: the seed's address is no multiple of 8");
  queue_ = std::static_pointer_cast<DeviceQueue>(ContextState::current().queues.of(seed.device()));
  previous_ = std::exchange(queue_->scope_seed, seed);
}

SeedScope::~SeedScope() { queue_->scope_seed = std::move(previous_); }

}  // namespace opweave
