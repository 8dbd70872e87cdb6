#pragma once

#include "kernels/common/dropout_mask.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// Seeds in device memory. A CUDA graph repeats its kernels' parameters, so a seed that changes
/// between replays has to be read from memory.
namespace opweave::kernels::cuda {

/// A dropout mask whose seed is completed on the device.
struct DeviceMask {
  OW_HOST_DEVICE DropoutMask load() const {
    DropoutMask mask = given;
    if (addend != nullptr) mask.seed += static_cast<std::uint64_t>(*addend);
    return mask;
  }

  DropoutMask given = {0, 0, 0};
  /// Null, or a value in device memory that is added to the seed.
  const std::int64_t* addend = nullptr;
};

/// Sets `*to` to `seed + *addend`, or to `seed` if `addend` is null.
void write_seed(std::int64_t seed, const std::int64_t* addend, std::int64_t* to,
                StreamHandle stream);

/// Numbers the masks of one seed and offset. Mask 0 is that of the seed itself.
struct DrawCounter {
  /// How many masks one graph's replays have drawn. Only Draw::next needs it.
  std::uint64_t* draws;
  /// The mask that the latest forward call used, in any graph or in none.
  std::uint64_t* latest;
};

enum class Draw : std::uint8_t { next, latest, first };

/// Makes the chosen mask the counter's latest. Unless `addend` is null, it gets the value that
/// turns the seed into that mask's.
void draw(Draw which, DrawCounter counter, std::int64_t* addend, StreamHandle stream);

}  // namespace opweave::kernels::cuda
