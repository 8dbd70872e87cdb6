// The `with` blocks through which a framework lends its GPU memory and its seeds.

#include <nanobind/stl/string.h>

#include <optional>

#include "bindings.hpp"
#include "opweave/lending.hpp"
#include "opweave/seed.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

/// A C++ scope as a `with` block, which is entered once at a time and ends on its own thread.
template <class Scope>
class Block {
 public:
  template <class... Arguments>
  void enter(Arguments&&... arguments) {
    if (scope_) fail(ErrorCode::invalid_argument, "the block is open, expected a new one");
    scope_.emplace(std::forward<Arguments>(arguments)...);
    open().push_back(this);
  }

  void exit() {
    if (open().empty() || open().back() != this)
      fail(ErrorCode::invalid_argument, "blocks must end on their own thread, the innermost first");
    open().pop_back();
    scope_.reset();
  }

 private:
  static std::vector<const Block*>& open() {
    thread_local std::vector<const Block*> blocks;
    return blocks;
  }

  std::optional<Scope> scope_;
};

/// Adds `__enter__` and `__exit__`. An open block holds a reference to itself, since its thread
/// points to the scope inside it.
template <class T>
void bind_block(nb::class_<T>& type) {
  type.def("__enter__",
           [](nb::pointer_and_handle<T> self) {
             self.p->enter();
             self.h.inc_ref();
           })
      .def(
          "__exit__",
          [](nb::pointer_and_handle<T> self, const nb::args& /*exception*/) {
            self.p->block.exit();
            self.h.dec_ref();
          },
          nb::sig("def __exit__(self, *exception: object) -> None"));
}

struct Lending {
  void enter() {
    block.enter(stream, [this](std::int64_t bytes, Device device) {
      const nb::gil_scoped_acquire gil;
      try {
        return to_array(allocate(bytes, to_string(device))).storage();
      } catch (const nb::python_error& error) {
        fail(ErrorCode::out_of_memory, nb::str(error.value()).c_str());
      }
    });
  }

  Stream stream;
  nb::callable allocate;
  Block<LendingScope> block = {};
};

struct Seeding {
  void enter() { block.enter(seed); }

  Array seed;
  Block<SeedScope> block = {};
};

}  // namespace

void bind_scopes(nb::module_& module) {
  nb::class_<Lending> lending(
      module, "LendingScope",
      "In a `with` block, the GPU memory that this thread allocates in `stream` comes from "
      "`allocate(bytes, device)` and not from the pool. That gives a DLPack array that is aligned "
      "to 256 bytes, and may reuse its memory in that stream as soon as the array is released.");
  lending.def(nb::init<Stream, nb::callable>(), "stream"_a, "allocate"_a);
  bind_block(lending);

  nb::class_<Seeding> seeding(
      module, "SeedScope",
      "In a `with` block, one i64 on a GPU is added to the seed of every dropout and attention "
      "that "
      "the current context runs there, in engines too. The GPU reads it, so nothing waits, and a "
      "captured graph gets the value of each replay.");
  seeding.def(
      "__init__", [](Seeding* self, nb::handle seed) { new (self) Seeding{to_array(seed)}; },
      "seed"_a, nb::sig("def __init__(self, seed: opweave.typing.ArrayLike) -> None"));
  bind_block(seeding);
}

}  // namespace opweave::python
