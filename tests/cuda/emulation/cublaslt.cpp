#include "cuda/emulation/cublaslt.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "cuda/emulation/gemm.hpp"
#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/memory.hpp"
#include "cuda/emulation/streams.hpp"
#include "cuda/emulation/threads.hpp"

struct cublasLtContext {  // NOLINT(readability-identifier-naming)
  int device;
};

namespace opweave::emulation {
namespace {

struct Algorithm {
  Tile tile;
  std::int32_t parts;
  cublasLtReductionScheme_t reduction;

  std::int64_t alignment(const MatrixLayout& m) const {
    return tile == Tile::tensor ? 16 : m.type == CUDA_R_8I ? 4 : m.element_size();
  }

  std::int64_t workspace(const HostGemm& gemm) const {
    if (reduction != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) return 0;
    return parts * gemm.d.batch * gemm.d.rows * gemm.d.columns * 4;
  }

  bool takes(const HostGemm& gemm, const std::array<std::int64_t, 4>& alignments) const {
    const MatrixLayout* const matrices[] = {&gemm.a, &gemm.b, &gemm.c, &gemm.d};
    for (int i = 0; i < 4; ++i) {
      const std::int64_t needed = alignment(*matrices[i]);
      if (alignments[i] % needed != 0 || !matrices[i]->keeps_alignment(needed)) return false;
    }
    return reinterpret_cast<std::uintptr_t>(gemm.bias) % alignment(gemm.d) == 0 &&
           (parts == 1 || gemm.terms() >= kLongSum);
  }

  int input_bits(const HostGemm& gemm) const {
    if (tile != Tile::tensor) return 24;
    return gemm.compute == CUBLAS_COMPUTE_32F_FAST_16BF ? 8 : 11;
  }
};

constexpr Algorithm kAlgorithms[] = {{Tile::rounding, 2, CUBLASLT_REDUCTION_SCHEME_INPLACE},
                                     {Tile::four_parts, 4, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
                                     {Tile::two_parts, 2, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
                                     {Tile::tensor, 1, CUBLASLT_REDUCTION_SCHEME_NONE},
                                     {Tile::plain, 1, CUBLASLT_REDUCTION_SCHEME_NONE}};

template <class T>
T get(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name) {
  T value = 0;
  std::size_t written = 0;
  require(
      cublasLtMatmulPreferenceGetAttribute(preference, name, &value, sizeof value, &written) == 0,
      "a preference cannot be read");
  return value;
}

bool is_preferred(const Algorithm& algorithm, const HostGemm& gemm, cublasLtMatmulPreference_t p) {
  const bool uses_tf32 = algorithm.tile == Tile::tensor && gemm.a.type == CUDA_R_32F;
  const bool may_use_tf32 = (get<std::uint64_t>(p, CUBLASLT_MATMUL_PREF_IMPL_MASK) &
                             CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32) != 0;
  return algorithm.takes(gemm,
                         {get<std::uint32_t>(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                          get<std::uint32_t>(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                          get<std::uint32_t>(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                          get<std::uint32_t>(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}) &&
         algorithm.workspace(gemm) <=
             get<std::int64_t>(p, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) &&
         (algorithm.reduction &
          ~get<std::uint32_t>(p, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)) == 0 &&
         (may_use_tf32 || !uses_tf32);
}

cublasLtMatmulAlgo_t algo_of(const Algorithm& algorithm) {
  cublasLtMatmulAlgo_t algo = {};
  const auto set = [&](cublasLtMatmulAlgoConfigAttributes_t name, std::uint32_t value) {
    require(cublasLtMatmulAlgoConfigSetAttribute(&algo, name, &value, sizeof value) == 0,
            "an algorithm cannot be configured");
  };
  set(CUBLASLT_ALGO_CONFIG_TILE_ID, static_cast<std::uint32_t>(algorithm.tile));
  set(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, algorithm.parts);
  set(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, algorithm.reduction);
  return algo;
}

std::int64_t address(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }

cublasStatus_t check_data(const HostGemm& gemm, const HostGemm::Data& data,
                          const Algorithm& algorithm, const void* workspace, std::int64_t bytes) {
  const bool has_bias = (gemm.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
  // On an H100, a split sum is rounded to the result's type before the bias is added.
  require(!has_bias || algorithm.parts == 1 || gemm.d.element_size() == 4,
          "a half GEMM with a bias splits its sum");
  const bool on_device = is_device_memory(data.a) && is_device_memory(data.b) &&
                         is_device_memory(data.c) && is_device_memory(data.d) &&
                         (!has_bias || is_device_memory(gemm.bias)) &&
                         (bytes == 0 || is_device_memory(workspace));
  if (!on_device || (data.c == data.d && gemm.c != gemm.d) || address(workspace) % 256 != 0 ||
      bytes < algorithm.workspace(gemm)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return algorithm.takes(gemm, {address(data.a), address(data.b), address(data.c), address(data.d)})
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_NOT_SUPPORTED;
}

}  // namespace

CublasLt& cublaslt() {
  static auto* const state = new CublasLt;
  return *state;
}

}  // namespace opweave::emulation

using namespace opweave::emulation;

// NOLINTBEGIN(readability-identifier-naming)

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const auto lock = enter_runtime();
  if (check_beside_captures() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  ++cublaslt().handles;
  *handle = new cublasLtContext{current_device()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  require(handle->device == current_device(), "a cuBLASLt handle is of another device");
  const HostGemm gemm(operation, a, b, c, d);
  // A refusal here would pass for a problem without algorithms, and our own kernel would hide it.
  require(gemm.check() == CUBLAS_STATUS_SUCCESS, "cuBLASLt does not take these descriptors");
  ++cublaslt().queries;
  *count = 0;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (*count == requested || !is_preferred(algorithm, gemm, preference)) continue;
    cublasLtMatmulHeuristicResult_t& result = results[(*count)++] = {};
    result.algo = algo_of(algorithm);
    result.workspaceSize = algorithm.workspace(gemm);
  }
  return *count > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t bytes, cudaStream_t stream) {
  const auto lock = enter_runtime();
  require(handle->device == current_device(), "a cuBLASLt handle is of another device");
  const HostGemm gemm(operation, a_layout, b_layout, c_layout, d_layout);
  const HostGemm::Data data{gemm.scalar_at(alpha), gemm.scalar_at(beta), a, b, c, d};
  const auto* const algorithm = std::ranges::find_if(kAlgorithms, [&](const Algorithm& known) {
    return std::ranges::equal(algo_of(known).data, algo->data);
  });
  if (algorithm == std::end(kAlgorithms)) return CUBLAS_STATUS_INVALID_VALUE;
  if (const cublasStatus_t status = gemm.check()) return status;
  if (const cublasStatus_t status =
          check_data(gemm, data, *algorithm, workspace, static_cast<std::int64_t>(bytes))) {
    return status;
  }
  cublaslt().last_run = algorithm->tile;
  const cudaError_t status = enqueue(stream, [=, dry = machine().dry.load()] {
    if (dry) return;
    if (bytes > 0) std::memset(workspace, 0xFF, bytes);
    gemm.run(data, algorithm->input_bits(gemm), algorithm->tile == Tile::rounding);
    machine().seconds += cublaslt().seconds[algorithm->tile];
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-identifier-naming)
