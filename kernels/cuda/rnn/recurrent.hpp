#pragma once

#include "kernels/common/recurrent_sweep.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// The passes between the matmuls of recurrent layers. All arrays are row-major f32.
namespace opweave::kernels::cuda {

/// Reports the first length that is not valid. `workspace` has `fold_workspace(batch)` bytes.
void check_lengths(const SequenceLengths& lengths, std::int64_t batch, const ErrorReport& report,
                   void* workspace, StreamHandle stream);

/// For a GRU that resets first: multiplies the hidden state by the reset gate, into `cell`.
void reset_states(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream);
/// Runs one time step of the cells. Sequences that are too short for it get zeros as their result.
void forward_cells(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream);

/// Runs one time step of the cells' gradients. First it adds `from_weights` to `grad_hidden` for
/// the sequences that took part in the step after this one. For the step -1, that is all that it
/// does.
void backward_cells(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream);
void backward_through_resets(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream);

}  // namespace opweave::kernels::cuda
