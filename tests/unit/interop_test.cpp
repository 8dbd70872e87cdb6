#include "opweave/interop/dlpack.hpp"
#include "opweave/interop/onednn.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr auto kF32 = dnnl::memory::data_type::f32;

TEST(DLPack, ARoundTripSharesTheMemoryAndKeepsItAlive) {
  Floats memory = counting(6);
  int releases = 0;
  Array view = Array::borrow(memory.data(), {DType::f32, {2, 3}}, {}, [&] {
                 ++releases;
               }).slice(1, {.step = -1});
  const std::byte* const handle = view.data();
  view = from_dlpack(to_dlpack(view));
  EXPECT_EQ(view.data(), handle);
  EXPECT_TRUE(holds(view, {2, 1, 0, 5, 4, 3}));
  EXPECT_EQ(releases, 0);
  view = {};
  EXPECT_EQ(releases, 1);
}

TEST(DLPack, EveryDtypeAndTheReadOnlyFlagCross) {
  for (std::size_t i = 0; i < choices(DType{}).size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    EXPECT_EQ(from_dlpack(to_legacy_dlpack(Array::zeros({dtype, {2}}))).dtype(), dtype);
  }
  EXPECT_TRUE(from_dlpack(to_dlpack(freeze(iota({2})))).is_read_only());
  EXPECT_TRUE(fails([] { to_legacy_dlpack(freeze(iota({2}))); }, ErrorCode::read_only));
  EXPECT_TRUE(
      fails([] { to_dlpack(iota({1, 3, 2}, "nCw8c")); }, ErrorCode::unsupported, {"to_layout"}));
}

TEST(DLPack, ARefusedTensorStaysTheCallers) {
  DLManagedTensorVersioned* tensor = to_dlpack(iota({2}));
  tensor->dl_tensor.dtype = {kDLComplex, 64, 1};
  EXPECT_TRUE(fails([&] { from_dlpack(tensor); }, ErrorCode::dtype, {"complex64"}));
  tensor->deleter(tensor);
}

TEST(OneDnn, SeesOurLayoutsAsItsOwn) {
  for (const auto& [layout, tag] : {std::pair("nchw", Tag::nchw),
                                    {"nhwc", Tag::nhwc},
                                    {"nChw8c", Tag::nChw8c},
                                    {"nChw16c", Tag::nChw16c}}) {
    const Array array = iota({2, 35, 3, 2}, layout);
    const dnnl::memory memory = onednn::to_memory(array);
    EXPECT_EQ(memory.get_data_handle(), array.data());
    EXPECT_TRUE(memory.get_desc() == dnnl::memory::desc({2, 35, 3, 2}, kF32, tag)) << layout;
    EXPECT_EQ(onednn::from_memory(memory).descriptor(), array.descriptor());
    EXPECT_EQ(&onednn::to_desc(array.descriptor()), &onednn::to_desc(array.descriptor()))
        << "it is built once";
  }
  EXPECT_TRUE(
      fails([] { onednn::to_memory(iota({3}).slice(0, {.step = -1})); }, ErrorCode::unsupported));
}

TEST(OneDnn, APartOfAMemoryObjectIsAView) {
  const Array whole = iota({3, 4});
  const auto part = onednn::to_desc(whole.descriptor()).submemory_desc({2, 2}, {1, 1});
  EXPECT_TRUE(
      holds(onednn::from_memory({part, onednn::engine(), whole.mutable_data()}), {5, 6, 9, 10}));
}

class Opaque : public ::testing::Test {
 protected:
  Opaque() {
    dnnl::memory from = onednn::to_memory(plain_);
    dnnl::memory to({{10, 5, 1, 2}, kF32, Tag::OIhw8i8o}, onednn::engine());
    dnnl::stream stream(onednn::engine());
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    packed_ = onednn::from_memory(to);
  }

  Array plain_ = iota({10, 5, 1, 2});
  Array packed_;
};

TEST_F(Opaque, ConvertsToAndFromAnything) {
  ASSERT_TRUE(packed_.descriptor().is_opaque());
  EXPECT_EQ(packed_.layout(), "ABcd8b8a");
  EXPECT_TRUE(holds(packed_, counting(100)));
  EXPECT_TRUE(holds(packed_.to({DType::i64, plain_.shape(), "nChw8c"}), counting(100)));
  EXPECT_TRUE(holds(plain_.astype(DType::u8).to(packed_.descriptor()), counting(100)));
  EXPECT_TRUE(holds(freeze(packed_), counting(100)));
}

TEST_F(Opaque, IsAnOperandAndADestinationLikeAnyOther) {
  const Array x = iota({1, 5, 2, 2});
  EXPECT_TRUE(holds(conv(x, packed_), conv(x, plain_).to_vector()));
  relu(packed_, add_to(packed_));
  EXPECT_TRUE(holds(packed_, add(plain_, plain_).to_vector()));
}

TEST_F(Opaque, HasViewsAsReadOnlyCopies) {
  EXPECT_TRUE(holds(packed_.index(0, 1), counting(10, 10)));
  EXPECT_TRUE(packed_.index(0, 1).is_read_only());
}

}  // namespace
}  // namespace opweave::testing
