#pragma once

#include <cstdint>
#include <unordered_map>

#include "opweave/array.hpp"
#include "opweave/extend/key.hpp"
#include "opweave/opweave.h"

/// What lets a warm call on the caller's own tensors allocate nothing.
namespace opweave::capi {

/// Remembers a bounded number of results. Looking one up allocates nothing.
template <class T>
class Memo {
 public:
  /// The result for the key that `encode` writes, from `make` if it is not known. The reference
  /// lasts until the next call.
  template <class Encode, class Make>
  const T& find(const Encode& encode, const Make& make) {
    key_.clear();
    encode(key_);
    if (const auto found = known_.find(key_); found != known_.end()) return found->second;
    T made = make();
    if (known_.size() >= kCapacity) known_.clear();
    return known_.emplace(key_, std::move(made)).first->second;
  }

 private:
  static constexpr std::size_t kCapacity = 256;

  Key key_;
  std::unordered_map<Key, T, Key::Hash> known_;
};

/// Makes arrays over the caller's tensors.
///
/// An Array's Descriptor and Storage are both on the heap. Descriptors are remembered, and each is
/// paired with a borrowed Storage that spans the whole address space. So a tensor at any address
/// is only an offset into a Storage that exists already.
class TensorWrapper {
 public:
  /// A null `tensor` gives no array. A tensor without data gets a made-up address, apart from those
  /// of other tensors, so that it can be planned for.
  Array wrap(const DLTensor* tensor);

 private:
  struct Form {
    Descriptor descriptor;
    Storage address_space;
  };

  std::int64_t made_up_address(const Descriptor& descriptor);

  Memo<Form> forms_;
  /// How many made-up addresses have been given out.
  std::int64_t made_up_bytes_ = 0;
};

/// An array with the tensor's descriptor and device, at a made-up address.
Array without_data(DLTensor tensor);
/// Whether the array has elements, but came from a tensor without data. It must never be read.
bool lacks_data(const Array& array);

}  // namespace opweave::capi
