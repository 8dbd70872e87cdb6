#include "opweave/interop/eigen.hpp"

#include "opweave/ops/matmul.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

using eigen::from_eigen;
using eigen::to_matrix;
using eigen::to_tensor;

const void* address_of(const Array& array) { return array.data(); }

/// 0 1 2 in the first row, and so on. It is column-major.
Eigen::MatrixXf three_by_three() {
  Eigen::MatrixXf matrix(3, 3);
  for (int i = 0; i < 9; ++i) matrix(i / 3, i % 3) = static_cast<float>(i);
  return matrix;
}

TEST(Eigen, MatricesAndTheirViewsComeInWithoutACopy) {
  Eigen::MatrixXf m = three_by_three();
  EXPECT_EQ(address_of(from_eigen(m)), m.data());
  EXPECT_TRUE(holds(from_eigen(m), counting(9)));
  EXPECT_TRUE(holds(from_eigen(m.array()), counting(9)));
  EXPECT_TRUE(holds(from_eigen(m.block(1, 1, 2, 2)), {4, 5, 7, 8}));
  EXPECT_TRUE(holds(from_eigen(m.topRows(2).transpose()), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(from_eigen(m.row(1)), {3, 4, 5}));
  EXPECT_TRUE(holds(from_eigen(m.diagonal()), {0, 4, 8}));
  EXPECT_EQ(from_eigen(m.col(1)).shape(), Shape(3));
  EXPECT_EQ(from_eigen(m.topRows(0)).shape(), Shape({0, 3}));
  EXPECT_EQ(from_eigen(Eigen::MatrixXf()).shape(), Shape({0, 0}));
}

TEST(Eigen, ABlockIsADestinationUnlessItIsConst) {
  Eigen::MatrixXf m = three_by_three();
  const Array corner = from_eigen(m.topLeftCorner(2, 2));
  matmul(corner, corner, into(from_eigen(m.bottomRightCorner(2, 2))));
  EXPECT_TRUE(holds(from_eigen(m), {0, 1, 2, 3, 3, 4, 6, 12, 19}));
  EXPECT_TRUE(from_eigen(std::as_const(m)).is_read_only());
  EXPECT_TRUE(from_eigen(std::as_const(m).row(0)).is_read_only());
  EXPECT_TRUE(from_eigen(std::as_const(m).transpose()).is_read_only());
}

TEST(Eigen, AnArrayOwnsATemporary) {
  Eigen::MatrixXf m = three_by_three();
  const float* const elements = m.data();
  const Array moved = from_eigen(std::move(m));
  EXPECT_EQ(address_of(moved), elements);
  EXPECT_TRUE(holds(moved, counting(9)));
  const Array fixed = from_eigen(Eigen::Vector2i(1, 2));
  EXPECT_EQ(fixed.dtype(), DType::i32);
  EXPECT_TRUE(holds(fixed, {1, 2}));
}

TEST(Eigen, AMapHasTheStridesOfItsArray) {
  const Array x = iota({3, 4});
  auto view = to_matrix(x.slice(0, {.step = -1}).slice(1, {.start = 1, .step = 2}));
  ASSERT_EQ(view.rows(), 3);
  ASSERT_EQ(view.cols(), 2);
  EXPECT_EQ(view(0, 1), 11);
  EXPECT_EQ(view.sum(), 36);
  view(2, 0) = -1;
  EXPECT_EQ(x[0][1].item(), -1);
  EXPECT_EQ(eigen::to_vector(x.index(1, 2))(2), 10);
  EXPECT_EQ(eigen::to_vector<const float>(x[2][2].broadcast_to({4})).sum(), 40);
  EXPECT_EQ(to_matrix<const float>(x[2].broadcast_to({2, 4})).sum(), 76);
  EXPECT_TRUE(
      from_eigen(to_matrix(x.transpose())).descriptor().matches(x.transpose().descriptor()));
}

TEST(Eigen, HalfTypesAreEigens) {
  const Array halves = iota({3}).astype(DType::f16);
  const Array brains = iota({3}).astype(DType::bf16);
  EXPECT_EQ(static_cast<float>(eigen::to_vector<Eigen::half>(halves)(2)), 2);
  EXPECT_TRUE(holds(from_eigen(eigen::to_vector<Eigen::bfloat16>(brains)), {0, 1, 2}));
}

TEST(Eigen, TensorsCrossInEitherOrder) {
  Eigen::Tensor<float, 3> tensor(2, 3, 4);
  tensor(1, 2, 0) = 7;
  const Array x = from_eigen(tensor);
  EXPECT_EQ(x.shape(), Shape({2, 3, 4}));
  EXPECT_EQ(x[1][2][0].item(), 7);
  EXPECT_EQ((to_tensor<float, 3, Eigen::ColMajor>(x).data()), tensor.data());
  EXPECT_TRUE(from_eigen(std::as_const(tensor)).is_read_only());
  EXPECT_EQ(address_of(from_eigen(std::move(tensor))), address_of(x));

  const Array image = iota({1, 2, 2, 3}, "nhwc");
  const auto pixels = to_tensor<const float, 4>(image.permute({0, 2, 3, 1}));
  EXPECT_EQ(pixels(0, 1, 2, 1), 11);
  EXPECT_TRUE(holds(from_eigen(pixels).permute({0, 3, 1, 2}), counting(12)));
  const Array one = Array::scalar(3);
  EXPECT_EQ(from_eigen(to_tensor<float, 0>(one)).item(), 3);
}

TEST(Eigen, WhatWouldNeedACopyIsRefused) {
  const Array x = iota({2, 3});
  EXPECT_TRUE(fails([&] { to_matrix<double>(x); }, ErrorCode::dtype, {"to_matrix", "f64"}));
  EXPECT_TRUE(fails([&] { to_matrix(x[0]); }, ErrorCode::shape));
  EXPECT_TRUE(fails([&] { to_matrix(freeze(x)); }, ErrorCode::read_only, {"const"}));
  EXPECT_TRUE(fails([&] { to_matrix(x.to_layout("aB8b")); }, ErrorCode::unsupported));
  EXPECT_TRUE(fails([&] { to_tensor<float, 2>(x.transpose()); }, ErrorCode::unsupported));
  EXPECT_TRUE(fails([&] { to_matrix(Array(x.storage(), {DType::f32, {1, 1}}, 1)); },
                    ErrorCode::unsupported, {"misaligned"}));
  EXPECT_TRUE(fails([] { to_matrix(Array()); }, ErrorCode::invalid_argument));
}

}  // namespace
}  // namespace opweave::testing
