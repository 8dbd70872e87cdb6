#include "backends/cuda/cublaslt/library.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/device/errors.hpp"
#include "backends/cuda/memo.hpp"

namespace opweave::cublaslt {
namespace {

constexpr int kMostAlgorithms = 6;
constexpr std::size_t kRememberedGemms = 1024;

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::internal,
       "cuBLASLt failed to ", doing, ": ", cublasLtGetStatusString(status));
}

cublasLtHandle_t create_handle() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "start");
  return handle;
}

cudaDataType type_of(DType dtype) {
  if (dtype == DType::s8) return CUDA_R_8I;
  if (dtype == DType::i32) return CUDA_R_32I;
  if (dtype == DType::f16) return CUDA_R_16F;
  return dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
}

cublasComputeType_t compute_type(const Gemm& gemm) {
  if (gemm.is_integer()) return CUBLAS_COMPUTE_32I;
  if (gemm.precision == Precision::tf32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return gemm.precision == Precision::bf16 ? CUBLAS_COMPUTE_32F_FAST_16BF : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t epilogue_of(const Gemm& gemm) {
  const bool bias = gemm.has(Gemm::bias);
  switch (gemm.activation) {
    case Activation::relu: return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::gelu_tanh: return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case Activation::none: break;
  }
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// The library checks each value's size.

template <class T>
void set(cublasLtMatmulDescOpaque_t& to, cublasLtMatmulDescAttributes_t name, const T& value) {
  check(cublasLtMatmulDescSetAttribute(&to, name, static_cast<const void*>(&value), sizeof value),
        "describe a product");
}

template <class T>
void set(cublasLtMatrixLayoutOpaque_t& to, cublasLtMatrixLayoutAttribute_t name, const T& value) {
  check(cublasLtMatrixLayoutSetAttribute(&to, name, &value, sizeof value), "describe a matrix");
}

template <class T>
void set(cublasLtMatmulPreferenceOpaque_t& to, cublasLtMatmulPreferenceAttributes_t name,
         const T& value) {
  check(cublasLtMatmulPreferenceSetAttribute(&to, name, &value, sizeof value), "take a preference");
}

template <class T>
std::int64_t get(const cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoConfigAttributes_t name) {
  T value = 0;
  std::size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algo, name, &value, sizeof value, &written),
        "describe an algorithm");
  return value;
}

/// cuBLASLt's descriptors of a GEMM. They live on the stack, so a call allocates nothing and shares
/// nothing with other threads.
struct Descriptors {
  Descriptors(const Gemm& gemm, std::int64_t batch) : batch(batch) {
    check(cublasLtMatmulDescInit(&operation, compute_type(gemm),
                                 gemm.is_integer() ? CUDA_R_32I : CUDA_R_32F),
          "describe a product");
    if (gemm.matrices[Gemm::a].transposed) set(operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    if (gemm.matrices[Gemm::b].transposed) set(operation, CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
    set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(gemm));
    describe(a, gemm, Gemm::a);
    describe(b, gemm, Gemm::b);
    describe(c, gemm, gemm.has(Gemm::c) ? Gemm::c : Gemm::d);
    describe(d, gemm, Gemm::d);
  }

  void describe(cublasLtMatrixLayoutOpaque_t& layout, const Gemm& gemm, Gemm::Slot slot) const {
    const Matrix& m = gemm.matrices[slot];
    check(cublasLtMatrixLayoutInit(&layout, type_of(m.dtype), m.rows, m.columns, m.leading),
          "describe a matrix");
    if (gemm.batch == 1) return;
    set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
    set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, m.batch_stride);
  }

  /// The matrices in one call.
  std::int64_t batch;
  cublasLtMatmulDescOpaque_t operation = {};
  cublasLtMatrixLayoutOpaque_t a = {}, b = {}, c = {}, d = {};
};

void prefer(cublasLtMatmulPreferenceOpaque_t& preference, const Gemm& gemm,
            std::int64_t most_workspace) {
  check(cublasLtMatmulPreferenceInit(&preference), "take a preference");
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
  const auto alignment = [&](Gemm::Slot slot) {
    return static_cast<std::uint32_t>(gemm.matrices[gemm.has(slot) ? slot : Gemm::d].alignment);
  };
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(Gemm::a));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(Gemm::b));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(Gemm::c));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(Gemm::d));
  // The other schemes round the parts of a split sum to the output's type. Even this one rounds the
  // whole sum before it adds a bias.
  const bool may_split = !gemm.has(Gemm::bias) || !is_half(gemm.matrices[Gemm::d].dtype);
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      may_split ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_NONE);
  // NVIDIA's environment variables can overrule the compute type.
  if (gemm.matrices[Gemm::a].dtype == DType::f32 && gemm.precision == Precision::f32)
    set(preference, CUBLASLT_MATMUL_PREF_IMPL_MASK, ~CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32);
}

/// An algorithm's name. It includes the workspace, because one configuration may be offered both
/// with a workspace and without.
std::string name_of(const cublasLtMatmulAlgo_t& algo, std::int64_t workspace) {
  const std::pair<const char*, std::int64_t> settings[] = {
      {"tile", get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_TILE_ID)},
      {"stages", get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_STAGES_ID)},
      {"inner", get<std::uint16_t>(algo, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID)},
      {"cluster", get<std::uint16_t>(algo, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)},
      {"swizzle", get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING)},
      {"custom", get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION)},
      {"split", get<std::int32_t>(algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM)},
      {"reduction", get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)},
      {"workspace", workspace}};
  std::string name = text("algo", get<std::int32_t>(algo, CUBLASLT_ALGO_CONFIG_ID));
  for (const auto& [setting, value] : settings) {
    if (value != 0) name += text(".", setting, value);
  }
  return name;
}

/// All that the heuristic is told.
Key question_about(const Gemm& gemm, std::int64_t most_workspace) {
  int device = 0;
  cuda::check(cudaGetDevice(&device), "tell the current device");
  Key key;
  const auto add = [&](auto... values) { (key.add(static_cast<std::uint64_t>(values)), ...); };
  add(device, most_workspace, gemm.batch, gemm.precision, gemm.activation);
  for (const auto& [rows, columns, leading, stride, transposed, dtype, alignment] : gemm.matrices)
    add(rows, columns, leading, stride, transposed, dtype, alignment);
  return key;
}

}  // namespace

std::string version() {
  const std::size_t number = cublasLtGetVersion();
  return text(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

Handle::Handle() : handle_(create_handle) {}

std::vector<Algorithm> Handle::algorithms(const Gemm& gemm, std::int64_t most_workspace) const {
  static auto* const answers = new cuda::Memo<std::vector<Algorithm>>(kRememberedGemms);
  return answers->get(question_about(gemm, most_workspace),
                      [&] { return ask_heuristic(gemm, most_workspace); });
}

std::vector<Algorithm> Handle::ask_heuristic(const Gemm& gemm, std::int64_t most_workspace) const {
  Descriptors with(gemm, std::min(gemm.batch, kLargestBatch));
  // The heuristic uses the bias's address only for its alignment, so a fake address will do.
  if (gemm.has(Gemm::bias)) {
    set(with.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        static_cast<std::uintptr_t>(gemm.matrices[Gemm::bias].alignment));
  }
  cublasLtMatmulPreferenceOpaque_t preference = {};
  prefer(preference, gemm, most_workspace);

  std::array<cublasLtMatmulHeuristicResult_t, kMostAlgorithms> results = {};
  int count = 0;
  const cuda::BesideCaptures beside;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle_.get(), &with.operation, &with.a, &with.b, &with.c,
                                     &with.d, &preference, kMostAlgorithms, results.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check(status, "suggest algorithms");

  std::vector<Algorithm> found;
  for (const cublasLtMatmulHeuristicResult_t& result : std::span(results).first(count)) {
    if (result.state != CUBLAS_STATUS_SUCCESS) continue;
    const auto workspace = static_cast<std::int64_t>(result.workspaceSize);
    std::string name = name_of(result.algo, workspace);
    if (std::ranges::count(found, name, &Algorithm::name) > 0) continue;
    found.push_back({std::move(name), result.algo, workspace});
  }
  return found;
}

void Handle::run(const Gemm& gemm, const Algorithm& algorithm, const kernels::Pointers& data,
                 void* workspace, cudaStream_t stream) const {
  for (std::int64_t first = 0; first < gemm.batch; first += kLargestBatch)
    run_batch(gemm, algorithm, first, data, workspace, stream);
}

void Handle::run_batch(const Gemm& gemm, const Algorithm& algorithm, std::int64_t first,
                       const kernels::Pointers& data, void* workspace, cudaStream_t stream) const {
  Descriptors with(gemm, std::min(gemm.batch - first, kLargestBatch));
  // The scales are i32 for an int8 GEMM and f32 otherwise. Zero has the same bits in both.
  const auto alpha = gemm.is_integer() ? 1 : std::bit_cast<std::int32_t>(1.0F);
  const std::int32_t beta = gemm.has(Gemm::c) ? alpha : 0;
  const kernels::cuda::Nest<Gemm::slots> calls(gemm.repeats);
  for (std::int64_t call = 0; call < calls.count; ++call) {
    const auto offsets = calls.offsets(call);
    const auto at = [&](Gemm::Slot slot) {
      const Matrix& m = gemm.matrices[slot];
      return data[slot] + ((offsets[slot] + (first * m.batch_stride)) * size_of(m.dtype));
    };
    if (gemm.has(Gemm::bias))
      set(with.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, at(Gemm::bias));
    check(cublasLtMatmul(handle_.get(), &with.operation, &alpha, at(Gemm::a), &with.a, at(Gemm::b),
                         &with.b, &beta, at(gemm.has(Gemm::c) ? Gemm::c : Gemm::d), &with.c,
                         at(Gemm::d), &with.d, &algorithm.algo, workspace, algorithm.workspace,
                         stream),
          "multiply");
  }
}

}  // namespace opweave::cublaslt
