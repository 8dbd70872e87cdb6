#include "cuda/emulation/gemm.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "cuda/emulation/cublaslt.hpp"
#include "cuda/emulation/threads.hpp"

namespace opweave::emulation {
namespace {

/// Many of the library's kernels put the batch on an axis of their grid.
constexpr std::int64_t kLargestGridAxis = 65535;

template <class T>
T get(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  T value = {};
  std::size_t written = 0;
  require(cublasLtMatrixLayoutGetAttribute(layout, name, &value, sizeof value, &written) == 0,
          "a matrix layout cannot be read");
  return value;
}

template <class T>
T get(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name) {
  std::array<std::byte, sizeof(T)> bytes = {};
  std::size_t written = 0;
  require(
      cublasLtMatmulDescGetAttribute(operation, name, bytes.data(), bytes.size(), &written) == 0,
      "a matmul descriptor cannot be read");
  return std::bit_cast<T>(bytes);
}

float load(const void* data, cudaDataType type, std::int64_t i) {
  if (type == CUDA_R_32F) return static_cast<const float*>(data)[i];
  if (type == CUDA_R_16F) return static_cast<const __half*>(data)[i];
  return static_cast<const __nv_bfloat16*>(data)[i];
}

void store(void* data, cudaDataType type, std::int64_t i, float value) {
  if (type == CUDA_R_32F) static_cast<float*>(data)[i] = value;
  if (type == CUDA_R_16F) static_cast<__half*>(data)[i] = value;
  if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(data)[i] = value;
}

float rounded_to(cudaDataType type, float value) {
  if (type == CUDA_R_16F) return __half(value);
  return type == CUDA_R_16BF ? static_cast<float>(__nv_bfloat16(value)) : value;
}

float with_bits(float value, int bits) {
  const int dropped = std::numeric_limits<float>::digits - bits;
  if (dropped == 0 || !std::isfinite(value)) return value;
  const std::uint32_t half = 1U << (dropped - 1);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + half) >> dropped << dropped);
}

std::int64_t offset(const MatrixLayout& m, std::int64_t matrix, std::int64_t row,
                    std::int64_t column) {
  return (matrix * m.batch_stride) + row + (column * m.leading);
}

/// What the tensor cores' integer kernels need of matrices in the regular order.
bool suits_integer_kernels(const HostGemm& g) {
  const bool types_fit = g.b.type == CUDA_R_8I && g.c.type == CUDA_R_32I &&
                         g.d.type == CUDA_R_32I && g.compute == CUBLAS_COMPUTE_32I &&
                         g.scale == CUDA_R_32I;
  const std::int64_t sizes =
      g.d.rows | g.terms() | g.a.leading | g.b.leading | g.c.leading | g.d.leading;
  return types_fit && g.transposes_a && !g.transposes_b && sizes % 4 == 0 &&
         g.epilogue == CUBLASLT_EPILOGUE_DEFAULT;
}

void run_integers(const HostGemm& g, const HostGemm::Data& data) {
  for (std::int64_t matrix = 0; matrix < g.d.batch; ++matrix) {
    for (std::int64_t column = 0; column < g.d.columns; ++column) {
      const auto* const b =
          static_cast<const std::int8_t*>(data.b) + offset(g.b, matrix, 0, column);
      for (std::int64_t row = 0; row < g.d.rows; ++row) {
        const auto* const a = static_cast<const std::int8_t*>(data.a) + offset(g.a, matrix, 0, row);
        auto sum = std::inner_product(a, a + g.terms(), b, std::int64_t{0});
        sum *= static_cast<std::int64_t>(data.alpha);
        if (data.beta != 0) {
          sum += static_cast<std::int64_t>(data.beta) *
                 static_cast<const std::int32_t*>(data.c)[offset(g.c, matrix, row, column)];
        }
        require(std::in_range<std::int32_t>(sum), "cuBLASLt does not say what an overflow gives");
        static_cast<std::int32_t*>(data.d)[offset(g.d, matrix, row, column)] =
            static_cast<std::int32_t>(sum);
      }
    }
  }
}

}  // namespace

double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x)))) / 2;
}

MatrixLayout::MatrixLayout(cublasLtMatrixLayout_t layout)
    : type(get<cudaDataType>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE)),
      order(get<cublasLtOrder_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER)),
      rows(get<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
      columns(get<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
      leading(get<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)),
      batch(get<std::int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)),
      batch_stride(get<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) {}

std::int64_t MatrixLayout::element_size() const {
  if (type == CUDA_R_8I) return 1;
  return type == CUDA_R_32F || type == CUDA_R_32I ? 4 : 2;
}

bool MatrixLayout::keeps_alignment(std::int64_t bytes) const {
  return (leading | batch_stride) * element_size() % bytes == 0;
}

HostGemm::HostGemm(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                   cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d)
    : a(a),
      b(b),
      c(c),
      d(d),
      compute(get<cublasComputeType_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE)),
      scale(get<cudaDataType>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE)),
      transposes_a(get<cublasOperation_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N),
      transposes_b(get<cublasOperation_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N),
      epilogue(get<cublasLtEpilogue_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE)),
      bias(get<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER)),
      bias_type(get<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE)),
      bias_batch_stride(get<std::int64_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE)) {}

double HostGemm::scalar_at(const void* at) const {
  if (scale == CUDA_R_32I) return *static_cast<const std::int32_t*>(at);
  return *static_cast<const float*>(at);
}

cublasStatus_t HostGemm::check() const {
  for (const MatrixLayout* m : {&a, &b, &c, &d}) {
    const bool broadcasts = m == &c && m->leading == 0;
    if (m->rows < 1 || m->columns < 1 || m->batch != d.batch ||
        (m->leading < m->rows && !broadcasts)) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    // Row order would also rule some epilogues out.
    if (m->order != CUBLASLT_ORDER_COL || m->batch_stride < 0 || m->batch > kLargestGridAxis)
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const bool shapes_fit = (transposes_a ? a.columns : a.rows) == d.rows &&
                          (transposes_b ? b.rows : b.columns) == d.columns &&
                          (transposes_b ? b.columns : b.rows) == terms() && c.rows == d.rows &&
                          c.columns == d.columns && (d.batch == 1 || d.batch_stride != 0);
  if (!shapes_fit) return CUBLAS_STATUS_INVALID_VALUE;
  if (is_integer())
    return suits_integer_kernels(*this) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;

  const bool is_half = a.type == CUDA_R_16F || a.type == CUDA_R_16BF;
  const bool is_fast =
      compute == CUBLAS_COMPUTE_32F_FAST_TF32 || compute == CUBLAS_COMPUTE_32F_FAST_16BF;
  const bool types_fit = (is_half || a.type == CUDA_R_32F) && b.type == a.type &&
                         (d.type == a.type || d.type == CUDA_R_32F) && c.type == d.type &&
                         (compute == CUBLAS_COMPUTE_32F || (is_fast && !is_half)) &&
                         scale == CUDA_R_32F && (bias_type == -1 || bias_type == d.type);
  const int activation = epilogue & ~(CUBLASLT_EPILOGUE_DEFAULT | CUBLASLT_EPILOGUE_BIAS);
  const bool knows_epilogue = activation == 0 || activation == CUBLASLT_EPILOGUE_RELU ||
                              activation == CUBLASLT_EPILOGUE_GELU;
  return types_fit && knows_epilogue ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

void HostGemm::run(const Data& data, int input_bits, bool rounds_halfway) const {
  if (is_integer()) return run_integers(*this, data);
  const auto factor = [&](const void* at, const MatrixLayout& m, bool transposed,
                          std::int64_t matrix, std::int64_t row, std::int64_t column) {
    if (transposed) std::swap(row, column);
    return with_bits(load(at, m.type, offset(m, matrix, row, column)), input_bits);
  };
  for (std::int64_t matrix = 0; matrix < d.batch; ++matrix) {
    for (std::int64_t column = 0; column < d.columns; ++column) {
      for (std::int64_t row = 0; row < d.rows; ++row) {
        float sum = 0;
        for (std::int64_t term = 0; term < terms(); ++term) {
          if (rounds_halfway && term == terms() / 2) sum = rounded_to(d.type, sum);
          sum += factor(data.a, a, transposes_a, matrix, row, term) *
                 factor(data.b, b, transposes_b, matrix, term, column);
        }
        sum *= data.alpha;
        if (data.beta != 0) sum += data.beta * load(data.c, c.type, offset(c, matrix, row, column));
        if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)
          sum += load(bias, d.type, (matrix * bias_batch_stride) + row);
        if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0 &&
            !(cublaslt().relu_keeps_nan && std::isnan(sum)))
          sum = std::fmax(sum, 0.0F);
        if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) sum = static_cast<float>(gelu_tanh(sum));
        store(data.d, d.type, offset(d, matrix, row, column), sum);
      }
    }
  }
}

}  // namespace opweave::emulation
