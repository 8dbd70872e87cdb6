#pragma once

#include "opweave/extend/op_def.hpp"
#include "plan/device_queue.hpp"

namespace opweave {

/// The option that holds an operator's seed. Null if it draws no random numbers.
const Field* seed_field(const OpDef& op);

/// Whether this is a call of a random operator that was given no seed.
bool lacks_seed(const OpDef& op, OptionsView options);

/// A seed that differs from call to call, and from process to process.
std::int64_t fresh_seed();

/// Whether a kernel adds the seeds in device memory to its own. An application's kernel cannot.
bool reads_device_seeds(const Kernel& kernel);

/// The call's options with the seed that the device will use, for a reference on the host. It waits
/// for the stream. Gives nothing if the kernel takes its seed as it is given.
std::optional<Options> with_device_seed(const OpDef& op, const Kernel& kernel, OptionsView options,
                                        Queue* queue);

}  // namespace opweave
