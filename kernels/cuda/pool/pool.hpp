#pragma once

#include "kernels/common/pool_window.hpp"
#include "kernels/cuda/int8/quantization_params.hpp"
#include "kernels/cuda/pool/images.hpp"

namespace opweave::kernels::cuda {

struct ImagePool {
  ImageWindows windows;
  PerAxis<PoolAxis> axes;
};

// In these functions, `partials` is a workspace of `windows.partial_bytes()` bytes.

void average_pool(const ImagePool& pool, const void* x, void* out, void* partials,
                  StreamHandle stream);

/// The mean of the dequantized values, from exact integer sums. It cannot accumulate into `out`.
void quantized_average_pool(const ImagePool& pool, const void* x, const QuantizationParams& from,
                            void* out, const QuantizationParams& to, void* partials,
                            StreamHandle stream);

/// Either result may be null. With indices, an image has fewer than 2^31 pixels. 8-bit results do
/// not accumulate.
void max_pool(const ImagePool& pool, const void* x, void* out, std::int64_t* indices,
              void* partials, StreamHandle stream);

}  // namespace opweave::kernels::cuda
