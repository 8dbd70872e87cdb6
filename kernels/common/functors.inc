// The elementwise functions, written once for single values (CPU and CUDA) and for Highway vectors.
// Include this inside a namespace that supplies `constant`, `select` and the other words of
// scalar_math.hpp for the value type. It has no guard, because vector code is compiled once for
// each instruction set.
//
// `apply` takes the call's run-time scalars and one value of each input. kIntegers says whether it
// also serves integers.

struct Relu {
  static constexpr const char* kName = "relu";
  static constexpr int kInputs = 1;
  static constexpr bool kIntegers = true;

  // A comparison with NaN is false, so NaN passes, which it would not through a max instruction.
  template <class V>
  OW_HOST_DEVICE static V apply(const double* /*scalars*/, V x) {
    return select(x < constant(x, 0), constant(x, 0), x);
  }
};

struct Add {
  static constexpr const char* kName = "add";
  static constexpr int kInputs = 2;
  static constexpr bool kIntegers = true;

  template <class V>
  OW_HOST_DEVICE static V apply(const double* /*scalars*/, V a, V b) {
    return a + b;
  }
};

struct Mul {
  static constexpr const char* kName = "mul";
  static constexpr int kInputs = 2;
  static constexpr bool kIntegers = true;

  template <class V>
  OW_HOST_DEVICE static V apply(const double* /*scalars*/, V a, V b) {
    return a * b;
  }
};

/// Calls `visit` with a value of each functor's type.
template <class Visit>
void for_each_functor(const Visit& visit) {
  visit(Relu{});
  visit(Add{});
  visit(Mul{});
}
