#pragma once

#include <optional>

#include "opweave/error.hpp"
#include "opweave/store.hpp"

namespace opweave::cli {

/// A DiskStore that remembers a failure to save. The library only warns of one, but for `tune` and
/// `compile` saving is the whole point, so they must fail.
class WatchedStore : public DiskStore {
 public:
  using DiskStore::DiskStore;

  void save(const std::string& name, std::string_view bytes) override {
    try {
      DiskStore::save(name, bytes);
    } catch (const Error& error) {
      failure_ = error;
    }
  }

  /// Throws the latest failure to save, if there was one.
  void check() const {
    if (failure_) throw Error(*failure_);
  }

 private:
  std::optional<Error> failure_;
};

}  // namespace opweave::cli
