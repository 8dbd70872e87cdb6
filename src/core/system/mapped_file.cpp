#include "core/system/mapped_file.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <set>
#include <system_error>

#include "core/system/file_descriptor.hpp"
#include "core/system/fork_safety.hpp"
#include "core/system/huge_pages.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

/// Tells the watching thread, and no other, of a writer. Its default action is to do nothing.
constexpr int kLeaseSignal = SIGURG;
/// Without O_NONBLOCK, opening a pipe would wait for its writer.
constexpr int kOpenFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;

void check(bool succeeded) {
  if (!succeeded) fail(ErrorCode::store, std::generic_category().message(errno));
}

struct stat status_of(int descriptor) {
  struct stat status{};
  check(::fstat(descriptor, &status) == 0);
  return status;
}

bool is_write_protected(int descriptor) {
  struct statvfs system{};
  return (status_of(descriptor).st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
         (::fstatvfs(descriptor, &system) == 0 && (system.f_flag & ST_RDONLY) != 0);
}

}  // namespace

class MappedFile::Mapping {
 public:
  explicit Mapping(const std::filesystem::path& path) : file_(::open(path.c_str(), kOpenFlags)) {
    check(file_.get() >= 0);
    const struct stat status = status_of(file_.get());
    if (!S_ISREG(status.st_mode)) fail(ErrorCode::store, "it is not a regular file");
    size_ = status.st_size;
    void* const data = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.get(), 0);
    if (data == MAP_FAILED) return;
    data_ = static_cast<std::byte*>(data);
    ::madvise(data_, size_, MADV_HUGEPAGE);
    Watched& watched = Watched::get();
    const std::scoped_lock lock(watched.mutex);
    watched.mappings.insert(this);
    if (start_watching() || is_write_protected(file_.get())) return;
    ::munmap(std::exchange(data_, nullptr), size_);
  }

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  ~Mapping() {
    Watched& watched = Watched::get();
    const std::scoped_lock lock(watched.mutex);
    watched.mappings.erase(this);
    if (has_watcher_) {
      is_closing_ = true;
      pthread_kill(watcher_, kLeaseSignal);
      pthread_join(watcher_, nullptr);
    }
    if (data_ != nullptr) ::munmap(data_, size_);
  }

  int descriptor() const { return file_.get(); }
  /// Null if the file is not mapped.
  std::byte* data() const { return data_; }
  std::int64_t size() const { return size_; }

 private:
  enum class Lease : std::uint8_t { pending, held, none };

  /// The mappings that a forked child has to watch for itself.
  struct Watched {
    static Watched& get() {
      static auto* const watched = [] {
        pthread_atfork(nullptr, nullptr, [] {
          for (Mapping* mapping : get().mappings) mapping->watch_in_child();
        });
        return new Watched;
      }();
      return *watched;
    }

    ForkSafeMutex mutex;
    std::set<Mapping*> mappings;
  };

  /// Starts the watching thread, and gives whether that got a lease.
  bool start_watching() {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const auto watch = [](void* self) -> void* {
      static_cast<Mapping*>(self)->watch();
      return nullptr;
    };
    lease_ = Lease::pending;
    has_watcher_ = pthread_create(&watcher_, nullptr, watch, this) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (!has_watcher_) lease_ = Lease::none;
    while (lease_ == Lease::pending) sched_yield();
    return lease_ == Lease::held;
  }

  void watch() {
    const int file = file_.get();
    const f_owner_ex owner{F_OWNER_TID, static_cast<pid_t>(::syscall(SYS_gettid))};
    struct stat status{};
    const bool is_held = ::fcntl(file, F_SETSIG, kLeaseSignal) == 0 &&
                         ::fcntl(file, F_SETOWN_EX, &owner) == 0 &&
                         ::fcntl(file, F_SETLEASE, F_RDLCK) == 0 && ::fstat(file, &status) == 0 &&
                         status.st_size == size_;
    lease_ = is_held ? Lease::held : Lease::none;
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, kLeaseSignal);
    while (is_held && !is_closing_ && ::fcntl(file, F_GETLEASE) == F_RDLCK)
      sigwaitinfo(&wanted, nullptr);
    if (is_held && !is_closing_) make_private();
    ::fcntl(file, F_SETLEASE, F_UNLCK);
  }

  /// Threads that read the mapping meanwhile see the same bytes before and after.
  void make_private() {
    void* const copy =
        ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return;
    std::memcpy(copy, data_, size_);
    ::mremap(copy, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, data_);
    lease_ = Lease::none;
  }

  /// The parent's lease belongs to its open file, so the child opens and maps the file anew.
  void watch_in_child() {
    has_watcher_ = false;
    if (lease_ != Lease::held) return;
    const FileDescriptor own(::open(text("/proc/self/fd/", file_.get()).c_str(), kOpenFlags));
    const bool is_watched =
        own.get() >= 0 && ::dup3(own.get(), file_.get(), O_CLOEXEC) >= 0 &&
        ::mmap(data_, size_, PROT_READ, MAP_SHARED | MAP_FIXED, file_.get(), 0) != MAP_FAILED &&
        start_watching();
    if (!is_watched) make_private();
  }

  FileDescriptor file_;
  std::int64_t size_ = 0;
  std::byte* data_ = nullptr;
  pthread_t watcher_ = {};
  bool has_watcher_ = false;
  std::atomic<Lease> lease_ = Lease::none;
  std::atomic<bool> is_closing_ = false;
};

MappedFile::MappedFile(const std::filesystem::path& path)
    : mapping_(std::make_shared<Mapping>(path)) {}

std::int64_t MappedFile::size() const { return mapping_->size(); }

Storage MappedFile::part(std::int64_t offset, std::int64_t bytes) const {
  if (offset < 0 || bytes < 0 || offset > size() - bytes) fail(ErrorCode::store, "it is cut short");
  if (mapping_->data() != nullptr)
    return Storage::borrow(mapping_->data() + offset, bytes, {}, [owner = mapping_] {});
  Storage copy = allocate_on_huge_pages(bytes);
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t count =
        ::pread(mapping_->descriptor(), copy.data() + done, bytes - done, offset + done);
    check(count >= 0 || errno == EINTR);
    if (count == 0) fail(ErrorCode::store, "it is cut short");
    done += std::max<ssize_t>(count, 0);
  }
  return copy;
}

}  // namespace opweave
