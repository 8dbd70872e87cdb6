#include "runtime/packed_weights.hpp"

#include <algorithm>
#include <bit>

#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

std::int64_t bytes_of(const PackedForm& form) { return form.packed.descriptor().extent().size(); }

std::uint64_t hash_of(const Array& source, const Descriptor& wanted) {
  return reinterpret_cast<std::uintptr_t>(source.data()) ^ source.descriptor().hash() ^
         std::rotl(wanted.hash(), 1);
}

}  // namespace

bool PackedForm::is_of(const Array& source, const Descriptor& wanted) const {
  return snapshot_id == PackedWeights::snapshot_id(source) && source_data == source.data() &&
         source_descriptor == source.descriptor() && packed.descriptor() == wanted;
}

PackedWeights& PackedWeights::shared() {
  // Never destroyed: a frozen array may outlive any static object.
  static auto* const weights = new PackedWeights;
  return *weights;
}

Array PackedWeights::snapshot(const Array& array) {
  static std::atomic<std::uint64_t> last_id = 0;
  const std::uint64_t id = ++last_id;
  const Storage& owner = array.storage();
  const Storage storage = Storage::borrow(owner.data(), owner.size(), owner.device(),
                                          [owner, id] { shared().forget(id); });
  storage.shared_->snapshot_id = id;
  storage.shared_->pooled = owner.shared_->pooled;
  // Any stream may read a frozen array without waiting, so the work that fills it must be done.
  if (const Stream stream = current_stream(owner.device()); !stream.is_capturing())
    stream.synchronize();
  return {storage, array.descriptor(), array.data() - owner.data()};
}

Storage PackedWeights::reclaim(const Array& frozen) {
  if (!frozen.is_frozen() || frozen.storage().shared_.use_count() > 1) return {};
  const Storage& owner = frozen.storage();
  // Copying `owner` changes its reference count atomically. That orders the coming writes after the
  // reads of threads that have already dropped their references.
  return Storage::borrow(owner.data(), owner.size(), owner.device(), [owner] {});
}

PackedWeights::Form PackedWeights::find_locked(const Array& source,
                                               const Descriptor& wanted) const {
  const auto [first, last] = forms_.equal_range(PackedWeights::snapshot_id(source));
  const auto found = std::find_if(
      first, last, [&](const auto& item) { return item.second->is_of(source, wanted); });
  return found == last ? nullptr : found->second;
}

PackedWeights::Form PackedWeights::find(const Array& source, const Descriptor& wanted) {
  const std::scoped_lock lock(mutex_);
  return find_locked(source, wanted);
}

PackedWeights::Form PackedWeights::insert(const Array& source, Array packed) {
  Form form(new PackedForm{PackedWeights::snapshot_id(source), source.data(), source.descriptor(),
                           std::move(packed)});
  Forms removed;
  const std::scoped_lock lock(mutex_);
  if (Form earlier = find_locked(source, form->packed.descriptor())) return earlier;
  clock_.insert(form->last_used);
  forms_.emplace(form->snapshot_id, form);
  bytes_ += bytes_of(*form);
  shrink(removed);
  return form;
}

void PackedWeights::remove(Forms::iterator form, Forms& removed) {
  bytes_ -= bytes_of(*form->second);
  removed.insert(forms_.extract(form));
}

void PackedWeights::shrink(Forms& removed) {
  for (; bytes_ > limit_; ++evictions_) {
    remove(std::ranges::min_element(forms_, {},
                                    [](const auto& item) { return item.second->last_used.load(); }),
           removed);
  }
}

void PackedWeights::forget(std::uint64_t snapshot_id) {
  Forms removed;
  const std::scoped_lock lock(mutex_);
  for (auto [form, last] = forms_.equal_range(snapshot_id); form != last;) remove(form++, removed);
}

CacheUsage PackedWeights::usage() {
  const std::scoped_lock lock(mutex_);
  return {std::ssize(forms_), bytes_, limit_, evictions_};
}

void PackedWeights::set_limit(std::int64_t bytes) {
  if (bytes < 0) {
    fail(ErrorCode::invalid_argument, "the limit for packed weights is ", bytes,
         ", expected at least 0");
  }
  Forms removed;
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
  shrink(removed);
}

void PackedWeights::clear() {
  Forms removed;
  const std::scoped_lock lock(mutex_);
  removed.swap(forms_);
  bytes_ = 0;
}

PackedWeights::Form PackedTable::find(const Array& source, const Descriptor& wanted) {
  const std::uint64_t hash = hash_of(source, wanted);
  const auto known = forms_.find(hash);
  PackedWeights::Form form = known == forms_.end() ? nullptr : known->second.lock();
  if (!form || !form->is_of(source, wanted)) {
    form = PackedWeights::shared().find(source, wanted);
    if (!form) return nullptr;
    remember(hash, form);
  }
  PackedWeights::shared().touch(*form);
  return form;
}

PackedWeights::Form PackedTable::insert(const Array& source, Array packed) {
  const PackedWeights::Form form = PackedWeights::shared().insert(source, std::move(packed));
  remember(hash_of(source, form->packed.descriptor()), form);
  return form;
}

void PackedTable::remember(std::uint64_t hash, const PackedWeights::Form& form) {
  if (forms_.size() >= sweep_at_) {
    std::erase_if(forms_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = (2 * forms_.size()) + 64;
  }
  forms_[hash] = form;
}

CacheUsage packed_weights::usage() { return PackedWeights::shared().usage(); }
void packed_weights::set_limit(std::int64_t bytes) { PackedWeights::shared().set_limit(bytes); }
void packed_weights::clear() { PackedWeights::shared().clear(); }

}  // namespace opweave
