// The elementwise functions, written once for single values (CPU and CUDA) and for Highway vectors.
// Include this inside a namespace that supplies the words of scalar_math.hpp for the value type.
// It has no guard, because vector code is compiled once for each instruction set.
//
// Each row of functor_table.inc becomes a type whose `apply` takes the call's run-time scalars and
// one value of each input.

#include "kernels/common/formulas.inc"

/// The values that a functor takes.
enum class Takes : std::uint8_t { floats, integers, numbers };

constexpr int count_inputs(const char* list) {
  int count = 1;
  for (; *list != 0; ++list) count += *list == ',' ? 1 : 0;
  return count;
}

#define OW_UNPARENTHESIZE(...) __VA_ARGS__
#define OW_FUNCTOR(name, takes, inputs, ...)                                                    \
  struct name##_functor {                                                                       \
    static constexpr const char* kName = #name;                                                 \
    static constexpr Takes kTakes = Takes::takes;                                               \
    static constexpr int kInputs = count_inputs(#inputs);                                       \
    template <class V>                                                                          \
    OW_HOST_DEVICE static V apply([[maybe_unused]] const double* s, OW_UNPARENTHESIZE inputs) { \
      return __VA_ARGS__;                                                                       \
    }                                                                                           \
  };
#include "kernels/common/functor_table.inc"
#undef OW_FUNCTOR
#undef OW_UNPARENTHESIZE

/// Calls `visit` with a value of each functor's type.
template <class Visit>
void for_each_functor(const Visit& visit) {
#define OW_FUNCTOR(name, ...) visit(name##_functor{});
#include "kernels/common/functor_table.inc"
#undef OW_FUNCTOR
}
