// Every transpose, batch, epilogue and request reaches cuBLASLt without a copy. The values are
// small integers, so every dtype gives the CPU's result exactly.

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr Device kGpu{DeviceType::cuda};
constexpr DType kDTypes[] = {DType::f32, DType::f16, DType::bf16};
constexpr std::int64_t kM = 3, kK = 5, kN = 4;

enum class Order : std::uint8_t { rows, columns, wide_rows, wide_columns };
constexpr Order kOrders[] = {Order::rows, Order::columns, Order::wide_rows, Order::wide_columns};

struct Batches {
  Shape a, b, y;
};
const Batches kBatches[] = {{{}, {}, {}},   {{2}, {2}, {2}},          {{2}, {}, {2}},
                            {{}, {2}, {2}}, {{2, 3}, {2, 3}, {2, 3}}, {{2, 1}, {3}, {2, 3}}};

Shape stack(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.append(Shape{rows, columns});
  return batch;
}

/// The same values on both devices.
struct Operand {
  Operand(const Shape& shape, DType dtype, Order order = Order::rows) {
    const bool turned = order == Order::columns || order == Order::wide_columns;
    Shape stored = shape;
    if (turned) std::swap(stored.back(), stored[stored.size() - 2]);
    const std::int64_t width = stored.back();
    if (order >= Order::wide_rows) stored.back() += 3;
    Floats values = counting(stored.product());
    for (float& value : values)
      value = static_cast<float>((static_cast<int>(value * value) % 7) - 2);
    const auto view = [&](const Array& whole) {
      const Array part = whole.slice(-1, {0, width});
      return turned ? part.transpose() : part;
    };
    cpu = view(Array::from_values(stored, values));
    gpu = view(Array::from_values(stored, values).astype(dtype).to(kGpu));
  }

  const Array& on(bool is_gpu) const { return is_gpu ? gpu : cpu; }

  Array cpu, gpu;
};

using Body = std::function<std::vector<Array>(bool is_gpu)>;

/// Gives the plan's account of its GEMMs.
std::string expect_like_cpu(const Body& body, bool delivers_directly = true) {
  const std::vector<Array> expected = body(false);
  const FreshContext context({.only = {"cublaslt"}});
  const Explanation explanation = explain([&] { body(true); });
  SCOPED_TRACE(to_string(explanation));
  const std::vector<Array> results = body(true);
  EXPECT_EQ(stats().reorders, 0);
  EXPECT_EQ(stats().copy_back + stats().add_back, delivers_directly ? 0 : 1);
  for (std::size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(holds(results[i], expected[i].astype(results[i].dtype()).to_vector()));
  return explanation.detail;
}

/// Calls `body` with each dtype, request and order of three operands. Wide operands come together.
void cross(const std::function<void(DType, Request, std::array<Order, 3>)>& body) {
  for (const DType dtype : kDTypes) {
    for (const Request request : {Request::write, Request::accumulate}) {
      for (int bits = 0; bits < 16 && !::testing::Test::HasFailure(); ++bits) {
        const auto order = [&](int i) { return kOrders[(bits >> i & 1) + (bits / 8 * 2)]; };
        body(dtype, request, {order(0), order(1), order(2)});
      }
    }
  }
}

TEST(CublasLtMapping, Matmul) {
  for (const Batches& batch : kBatches) {
    cross([&](DType dtype, Request request, std::array<Order, 3> order) {
      const Operand a(stack(batch.a, kM, kK), dtype, order[0]);
      const Operand b(stack(batch.b, kK, kN), dtype, order[1]);
      const Operand residual(stack(batch.y, kM, kN), dtype, order[2]);
      for (const int steps : {0, 1, 2}) {
        const Operand y(residual.cpu.shape(), dtype, order[2]);
        const bool accumulates = request == Request::accumulate;
        const std::string detail = expect_like_cpu(
            [&](bool gpu) -> std::vector<Array> {
              Epilogue epilogue;
              if (steps > 0) epilogue.add(residual.on(gpu));
              if (steps > 1) epilogue.relu();
              return {matmul(a.on(gpu), b.on(gpu), {y.on(gpu), request}, epilogue)};
            },
            !accumulates || steps == 0);
        if (accumulates != (steps > 0)) {
          EXPECT_THAT(detail, HasSubstr("+ C"));
        }
      }
    });
  }
}

TEST(CublasLtMapping, MatmulBackward) {
  for (const Batches& batch : kBatches) {
    cross([&](DType dtype, Request request, std::array<Order, 3> order) {
      const Operand a(stack(batch.a, kM, kK), dtype, order[0]);
      const Operand b(stack(batch.b, kK, kN), dtype, order[1]);
      const Operand grad(stack(batch.y, kM, kN), dtype, order[2]);
      const Operand da(a.cpu.shape(), dtype, order[1]);
      const Operand db(b.cpu.shape(), dtype, order[0]);
      expect_like_cpu([&](bool gpu) -> std::vector<Array> {
        const auto [x, y] = matmul_backward(grad.on(gpu), a.on(gpu), b.on(gpu),
                                            {{da.on(gpu), request}, {db.on(gpu), request}});
        return {x, y};
      });
    });
  }
}

TEST(CublasLtMapping, Linear) {
  for (const Shape& batch : {Shape(), Shape{2}, Shape{2, 3}}) {
    cross([&](DType dtype, Request request, std::array<Order, 3> order) {
      const Operand x(stack(batch, kM, kK), dtype, order[0]);
      const Operand weights({kN, kK}, dtype, order[1]);
      const Operand bias({kN}, dtype);
      const Operand residual(stack(batch, kM, kN), dtype, order[2]);
      // cuBLASLt's bias runs along the contiguous side, so the other takes a pass, in f32.
      const bool fuses = order[2] == Order::rows || order[2] == Order::wide_rows;
      for (const int steps : {0, 1, 2}) {
        const Operand y(residual.cpu.shape(), dtype, order[2]);
        const bool accumulates = request == Request::accumulate;
        // A pass over half results would need an f32 bias.
        if (accumulates && steps > 0 && dtype != DType::f32) continue;
        const std::string detail = expect_like_cpu(
            [&](bool gpu) -> std::vector<Array> {
              Epilogue epilogue;
              if (steps > 0) epilogue.add(residual.on(gpu));
              if (steps > 1) epilogue.relu();
              return {
                  linear(x.on(gpu), weights.on(gpu), bias.on(gpu), {y.on(gpu), request}, epilogue)};
            },
            (dtype == DType::f32 || (fuses && !accumulates)) && (!accumulates || steps == 0));
        if (dtype != DType::f32) {
          // These matrices are not aligned, so cuBLASLt would round between the two.
          EXPECT_THAT(detail, ::testing::Not(HasSubstr("+ bias + C")));
        }
        if (fuses && (dtype == DType::f32 || !accumulates)) {
          const bool adds_both = accumulates != (steps > 0) && dtype == DType::f32;
          EXPECT_THAT(detail, HasSubstr(adds_both ? "+ bias + C" : "+ bias"));
        }
      }
    });
  }
}

TEST(CublasLtMapping, LinearBackward) {
  for (const Shape& batch : {Shape(), Shape{2}, Shape{2, 3}}) {
    cross([&](DType dtype, Request request, std::array<Order, 3> order) {
      const Operand x(stack(batch, kM, kK), dtype, order[0]);
      const Operand weights({kN, kK}, dtype, order[1]);
      const Operand grad(stack(batch, kM, kN), dtype, order[2]);
      const Operand dx(x.cpu.shape(), dtype, order[1]);
      const Operand dw(weights.cpu.shape(), dtype, order[0]);
      const Operand db({kN}, dtype);
      expect_like_cpu([&](bool gpu) -> std::vector<Array> {
        const auto gradients =
            linear_backward(grad.on(gpu), x.on(gpu), weights.on(gpu),
                            {{dx.on(gpu), request}, {dw.on(gpu), request}, {db.on(gpu), request}});
        return {gradients.x, gradients.weights, gradients.bias};
      });
    });
  }
}

TEST(CublasLtMapping, AStackTimesOneMatrixIsOneProduct) {
  const Operand x({2, 3, kM, kK}, DType::f32);
  const Operand weights({kN, kK}, DType::f32);
  const Operand grad({2, 3, kM, kN}, DType::f32);
  EXPECT_EQ(explain([&] { linear(x.gpu, weights.gpu); }).detail, "TN 4x18x5");
  EXPECT_EQ(explain([&] { linear_backward(grad.gpu, x.gpu, weights.gpu); }).detail,
            "NN 5x18x4, NT 5x4x18");
}

TEST(CublasLtMapping, AnAddedRowIsABias) {
  const Operand a({kM, 16}, DType::f16);
  const Operand b({16, 8}, DType::f16);
  const Operand row({8}, DType::f16);
  const Operand residual({kM, 8}, DType::f16);
  const std::string detail = expect_like_cpu([&](bool gpu) -> std::vector<Array> {
    return {matmul(a.on(gpu), b.on(gpu), {}, Epilogue().add(row.on(gpu)).add(residual.on(gpu)))};
  });
  EXPECT_EQ(detail, "NN 8x3x16 + bias + C, on tensor cores");
}

TEST(CublasLtMapping, AResidualIsUpdatedInPlace) {
  const Operand x({kM, kK}, DType::f32);
  const Operand weights({kN, kK}, DType::f32);
  const Operand y({kM, kN}, DType::f32);
  expect_like_cpu([&](bool gpu) -> std::vector<Array> {
    return {linear(x.on(gpu), weights.on(gpu), {}, into(y.on(gpu)), Epilogue().add(y.on(gpu)))};
  });
}

TEST(CublasLtMapping, ManyBatchesThatDoNotFoldAreCopiedInsteadOfCalledOneByOne) {
  const Operand a({12, 12, 2, 2}, DType::f32);
  const auto product = [](const Array& x) { return matmul(x.transpose(0, 1), x); };
  const FreshContext context;
  EXPECT_THAT(explain([&] { product(a.gpu); }).detail, Not(HasSubstr("calls")));
  const Array result = product(a.gpu);
  EXPECT_EQ(stats().reorders, 1);
  EXPECT_TRUE(holds(result, product(a.cpu).to_vector()));
}

}  // namespace
}  // namespace opweave::testing
