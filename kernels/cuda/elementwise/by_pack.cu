// The kernels for tapes in f32 whose operands are contiguous or constant along the innermost loop.
// A thread takes a pack of eight values. One functor on all the inputs keeps its packs in
// registers. Any other tape indexes its slots at run time, which puts them in local memory, so
// programs come here only if NVRTC has not compiled them.

#include "kernels/cuda/elementwise/functors.cuh"
#include "kernels/cuda/elementwise/job.cuh"
#include "kernels/cuda/simd/byte_packs.cuh"

namespace opweave::kernels::cuda {
namespace {

template <int kInputs>
using CallJob = MapJob<1 + kInputs, 1, Tape::kRunTimeScalars, 1 + kInputs>;
/// Its slots stay below the 1 KiB of stack that CUDA reserves for each thread anyway.
using TapeJob = MapJob<10, 48, 32, 20>;

/// Starts the load of an operand's pack.
template <class Job>
__device__ PackBits fetch_operand(const Job& job, int i, std::int64_t offset) {
  const Element element = job.operands[i].element;
  const std::byte* const at = job.data[i] + offset;
  if (!job.repeats(i)) return is_byte(element) ? fetch_bytes(at) : fetch(at, element);
  PackBits bits = {};
  bits.low.x = load_bits(at, size_of(element));
  return bits;
}

template <class Job>
__device__ Pack unpack_operand(const Job& job, int i, const PackBits& bits) {
  const Element element = job.operands[i].element;
  Pack pack = is_byte(element) ? unpack_bytes(bits, element) : unpack(bits, element);
  if (!job.repeats(i)) return pack;
#pragma unroll
  for (int j = 1; j < kPackSize; ++j) pack[j] = pack[0];
  return pack;
}

__device__ void store_output(std::byte* at, const Tape::Operand& output, const Pack& pack) {
  if (is_byte(output.element)) return put_bytes(at, output.element, pack);
  store_pack(at, output.element, 0, pack, output.accumulate);
}

/// Leaves the result in `packs[0]`. With `kAnyArity`, the functor may take fewer than all packs.
template <int kInputs, bool kAnyArity>
__device__ void apply_functor(int functor, const double* scalars, Pack (&packs)[kInputs]) {
  functors::with_functor(functor, [&]<class Functor>(Functor) {
    if constexpr ((kAnyArity || Functor::kInputs == kInputs) && functors::kTakes<Functor, float>) {
#pragma unroll
      for (int j = 0; j < kPackSize; ++j)
        packs[0][j] = functors::apply<Functor>(scalars, [&](int i) { return packs[i][j]; });
    }
  });
}

template <int kInputs>
__global__ void __launch_bounds__(kBlockSize)
    call_packs(const __grid_constant__ CallJob<kInputs> job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  PackBits bits[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) bits[i] = fetch_operand(job, 1 + i, offsets[1 + i]);
  Pack packs[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) packs[i] = unpack_operand(job, 1 + i, bits[i]);
  apply_functor<kInputs, false>(job.instructions[0].functor, job.scalars, packs);
  store_output(job.data[0] + offsets[0], job.operands[0], packs[0]);
}

__global__ void __launch_bounds__(kBlockSize) interpret_packs(const __grid_constant__ TapeJob job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  Pack slots[TapeJob::kSlots];
  for (int i = job.outputs; i < job.operand_count; ++i)
    slots[i] = unpack_operand(job, i, fetch_operand(job, i, offsets[i]));
  for (int i = 0; i < job.instruction_count; ++i) {
    const Tape::Instruction& instruction = job.instructions[i];
    Pack packs[3] = {};
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      const int from = instruction.sources[k];
      if (from < Tape::kFirstNumber) {
        packs[k] = slots[from];
      } else if (from != Tape::kNoSource) {
        const auto number = static_cast<float>(job.scalars[from - Tape::kFirstNumber]);
#pragma unroll
        for (int j = 0; j < kPackSize; ++j) packs[k][j] = number;
      }
    }
    apply_functor<3, true>(instruction.functor, job.scalars + instruction.scalars, packs);
    Pack& result = slots[instruction.target] = packs[0];
    if (!instruction.converts()) continue;
#pragma unroll 1
    for (int j = 0; j < kPackSize; ++j)
      result[j] = from_bits<float>(instruction.element, to_bits(instruction.element, result[j]));
  }
  for (int i = 0; i < job.outputs; ++i)
    store_output(job.data[i] + offsets[i], job.operands[i], slots[job.operands[i].slot]);
}

template <int kInputs>
bool is_call(const Tape& tape) {
  return std::ssize(tape.operands) == 1 + kInputs && is_single_call(tape);
}

template <class Job>
void launch_as(void (*kernel)(Job), const MapLaunch& launch) {
  const Job job(launch);
  launch_each(kernel, job.nest.count, launch.stream, job);
}

}  // namespace

bool is_single_call(const Tape& tape) {
  const int inputs = static_cast<int>(tape.operands.size()) - 1;
  if (!CallJob<3>::holds(tape) || tape.outputs != 1) return false;
  if (tape.instructions.empty()) return inputs == 1;
  const Tape::Instruction& only = tape.instructions[0];
  for (int k = 0; k < 3; ++k) {
    if (only.sources[k] != (k < inputs ? 1 + k : Tape::kNoSource)) return false;
  }
  return !only.converts();
}

bool suits_packs(const Tape& tape) {
  const auto is_packed = [](const Tape::Operand& operand) {
    return operand.domain == Domain::f32 &&
           (has_packs(operand.element) || is_byte(operand.element)) &&
           !(operand.accumulate && size_of(operand.element) == 1);
  };
  const auto is_f32 = [](const Tape::Instruction& instruction) {
    return instruction.domain == Domain::f32 && instruction.result_domain == Domain::f32;
  };
  return TapeJob::holds(tape) && std::ranges::all_of(tape.operands, is_packed) &&
         std::ranges::all_of(tape.instructions, is_f32);
}

void launch_by_pack(const MapLaunch& launch) {
  if (is_call<1>(launch.tape)) return launch_as(call_packs<1>, launch);
  if (is_call<2>(launch.tape)) return launch_as(call_packs<2>, launch);
  if (is_call<3>(launch.tape)) return launch_as(call_packs<3>, launch);
  launch_as(interpret_packs, launch);
}

}  // namespace opweave::kernels::cuda
