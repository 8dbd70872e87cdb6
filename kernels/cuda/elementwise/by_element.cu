// The interpreter for any tape, types and strides. All threads go through the same instructions, so
// the switches do not diverge. A slot holds the bits of a value in its domain.

#include "kernels/cuda/elementwise/functors.cuh"
#include "kernels/cuda/elementwise/job.cuh"
#include "kernels/cuda/simd/elements.cuh"

namespace opweave::kernels::cuda {
namespace {

using ShortJob = MapJob<4, 1, Tape::kRunTimeScalars, 4>;
using LongJob = MapJob<kMaxOperands, Map::kMaxInstructions, Map::kMaxScalars, Tape::kFirstNumber>;

template <class T>
constexpr Element kElementOf = std::is_same_v<T, float>    ? Element::f32
                               : std::is_same_v<T, double> ? Element::f64
                                                           : Element::i64;

/// Calls `visit` with a value of the domain's type.
template <class Visit>
__device__ std::uint64_t with_domain(Domain domain, const Visit& visit) {
  if (domain == Domain::f32) return visit(float{});
  return domain == Domain::f64 ? visit(double{}) : visit(std::int64_t{});
}

/// From an element's bits to those of its value in a domain.
__device__ std::uint64_t widened(Element element, std::uint64_t bits, Domain domain) {
  return with_domain(
      domain, [&]<class T>(T) { return to_bits(kElementOf<T>, from_bits<T>(element, bits)); });
}

__device__ std::uint64_t read(const std::byte* at, Element element, bool misaligned) {
  if (!misaligned) return load_bits(at, size_of(element));
  std::uint64_t bits = 0;
  for (int i = 0; i < size_of(element); ++i) bits |= load_bits(at + i, 1) << (8 * i);
  return bits;
}

__device__ void write(std::byte* at, Element element, bool misaligned, std::uint64_t bits) {
  if (!misaligned) return store_bits(at, size_of(element), bits);
  for (int i = 0; i < size_of(element); ++i) store_bits(at + i, 1, bits >> (8 * i));
}

/// Not inlined, so that the functors are compiled once for both sizes of job.
template <class T>
__device__ __attribute__((noinline)) T evaluate(int functor, const double* scalars, T a, T b, T c) {
  T result = a;
  functors::with_functor(functor, [&]<class Functor>(Functor) {
    if constexpr (functors::kTakes<Functor, T>)
      result = functors::apply<Functor>(scalars, [&](int i) {
        return i == 0 ? a : i == 1 ? b : c;
      });
  });
  return result;
}

template <class Job>
__global__ void __launch_bounds__(kBlockSize) map_elements(const __grid_constant__ Job job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  std::uint64_t slots[Job::kSlots];
  for (int i = job.outputs; i < job.operand_count; ++i) {
    const Tape::Operand& input = job.operands[i];
    slots[i] = widened(input.element, read(job.data[i] + offsets[i], input.element, job.misaligned),
                       input.domain);
  }
  for (int i = 0; i < job.instruction_count; ++i) {
    const Tape::Instruction& instruction = job.instructions[i];
    const std::uint64_t bits = with_domain(instruction.domain, [&]<class T>(T) {
      const auto source = [&](int k) {
        const int from = instruction.sources[k];
        if (from < Tape::kFirstNumber) return from_bits<T>(kElementOf<T>, slots[from]);
        return from == Tape::kNoSource ? T{} : convert<T>(job.scalars[from - Tape::kFirstNumber]);
      };
      return to_bits(instruction.element,
                     evaluate(instruction.functor, job.scalars + instruction.scalars, source(0),
                              source(1), source(2)));
    });
    slots[instruction.target] = widened(instruction.element, bits, instruction.result_domain);
  }
  for (int i = 0; i < job.outputs; ++i) {
    const Tape::Operand& output = job.operands[i];
    std::byte* const at = job.data[i] + offsets[i];
    write(at, output.element, job.misaligned, with_domain(output.domain, [&]<class T>(T) {
            const T value = from_bits<T>(kElementOf<T>, slots[output.slot]);
            if (!output.accumulate) return to_bits(output.element, value);
            return added_bits(output.element, read(at, output.element, job.misaligned), value);
          }));
  }
}

template <class Job>
void launch_as(const MapLaunch& launch) {
  const Job job(launch);
  launch_each(map_elements<Job>, job.nest.count, launch.stream, job);
}

}  // namespace

void launch_by_element(const MapLaunch& launch) {
  ShortJob::holds(launch.tape) ? launch_as<ShortJob>(launch) : launch_as<LongJob>(launch);
}

bool has_functor(int number, Domain domain) {
  bool found = false;
  int next = 0;
  functors::for_each_functor([&]<class Functor>(Functor) {
    if (next++ == number)
      found = domain == Domain::i64 ? functors::kTakes<Functor, std::int64_t>
                                    : functors::kTakes<Functor, float>;
  });
  return found;
}

}  // namespace opweave::kernels::cuda
