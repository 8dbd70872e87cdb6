"""Python on the emulated GPU.

It does a stream's work only when something waits for it, new memory is NaN, and touching it from
the host is a crash. So a missing wait gives wrong values.
"""

import gc
import pickle
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow

VALUES = np.arange(4, dtype=np.float32)
LEGACY, PER_THREAD, NO_WAITING = 1, 2, -1


@pytest.fixture(autouse=True)
def fresh_context():
    with ow.Context():
        yield


def on_gpu(values, device="cuda"):
    return ow.from_dlpack(values).to(device)


def pending_sum(stream):
    """Twice VALUES, which the stream has yet to compute."""
    with ow.Context(stream=stream):
        x = on_gpu(VALUES, stream.device)
        return ow.add(x, x)


def read(source, stream):
    with ow.Context(stream=stream):
        return ow.from_dlpack(source).numpy()


class Producer:
    """Another library's array, with work in that library's own stream."""

    def __init__(self, device="cuda"):
        self.stream = ow.Stream(device)
        self.array = pending_sum(self.stream)
        self.consumers = []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        self.consumers.append(stream)
        ow.Stream.borrow(stream, self.array.device).wait(self.stream)
        return self.array.__dlpack__(stream=NO_WAITING, max_version=max_version)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_an_import_names_the_contexts_stream(kind):
    first, second, other_gpu = kind(), kind(), kind("cuda:1")
    assert_array_equal(ow.relu(first), 2 * VALUES)
    stream = ow.Stream()
    ow.set_stream(stream)
    assert_array_equal(ow.relu(second), 2 * VALUES)
    assert_array_equal(ow.relu(other_gpu), 2 * VALUES)
    assert first.consumers == other_gpu.consumers == [LEGACY]
    assert second.consumers == [stream.cuda_stream]


@pytest.mark.parametrize("max_version", [None, (1, 0)])
@pytest.mark.parametrize("named", [None, LEGACY, PER_THREAD, "handle"])
def test_an_export_makes_its_consumer_wait(named, max_version):
    consumer = ow.Stream() if named == "handle" else ow.Stream.borrow(named or 0)
    stream = consumer.cuda_stream if named == "handle" else named
    capsule = pending_sum(ow.Stream()).__dlpack__(stream=stream, max_version=max_version)
    assert_array_equal(read(capsule, consumer), 2 * VALUES)


def test_an_export_waits_for_nothing_if_told_so():
    producer = ow.Stream()
    array = pending_sum(producer)
    done = producer.record()
    read(array.__dlpack__(stream=NO_WAITING), ow.Stream.default())
    assert not done.is_reached()


@pytest.mark.parametrize("stream", [0, -2])
def test_an_export_rejects_what_the_protocol_forbids(stream):
    with pytest.raises(ow.Error, match=f"stream is {stream}"):
        on_gpu(VALUES).__dlpack__(stream=stream)


def test_an_export_copies_to_another_device_unless_that_is_forbidden():
    array = on_gpu(VALUES)
    assert array.__dlpack_device__() == (2, 0)
    assert_array_equal(np.from_dlpack(array, device="cpu"), VALUES)
    moved = ow.from_dlpack(array.__dlpack__(dl_device=(2, 1)))
    assert (moved.device, moved.numpy().tolist()) == ("cuda:1", VALUES.tolist())
    assert ow.from_dlpack(array.__dlpack__(copy=True)).data_ptr != array.data_ptr
    with pytest.raises(BufferError, match="without a copy"):
        array.__dlpack__(dl_device=(1, 0), copy=False)


def test_operators_assignment_and_pickling_stay_on_the_device_and_in_its_stream():
    with ow.Context(device="cuda:0", stream=ow.Stream()):
        x = 2 * ow.array([[1, 2], [3, 4]], "f16") // 3 + [1, 2]
        x[0, 0] = 7
        x[1] = np.float32([5, 6])
        assert str(x) == "[[7, 3],\n [5, 6]]"
        back = pickle.loads(pickle.dumps(x.T))
        assert (back.device, back.tolist()) == ("cuda:0", [[7, 5], [3, 6]])
        assert (x == 3)[0, 1].item() is True


@pytest.mark.parametrize(("dtype", "layout"), [("f32", "nhwc"), ("bf16", "nChw8c")])
def test_the_host_reads_a_device_array_through_a_copy(dtype, layout):
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2)
    array = on_gpu(values).astype(dtype).to_layout(layout)
    assert repr(array).endswith(f"[22, 23]]]], {dtype}[2, 3, 2, 2] {layout}, cuda:0)")
    assert_array_equal(array.numpy(), values, strict=True)
    assert not array.numpy().flags.writeable
    assert_array_equal([row[:, ::-1] for row in array], values[:, :, ::-1])
    assert [bool(array[0, 0, 0, i]) for i in (0, 1)] == [False, True]
    with pytest.raises(ValueError, match="cuda:0 without a copy"):
        np.asarray(array, copy=False)


def test_new_arrays_are_on_the_contexts_device():
    assert ow.empty(2, device="cuda:1").device == "cuda:1"
    with ow.Context(device="cuda:1"):
        assert (ow.zeros(2).device, ow.current_stream().device) == ("cuda:1", "cuda:1")
        assert_array_equal(ow.zeros(2), [0, 0])
        assert ow.zeros(2, device="cpu").device == "cpu"


def test_numbers_join_device_arrays_without_a_wait_or_a_count():
    stream = ow.Stream("cuda:1")
    x = pending_sum(stream)
    with ow.Context(stream=stream) as context:
        counts = on_gpu(np.arange(2), "cuda:1")
        ow.relu(x)
        before = stream.record()
        results = ow.add(0.5, x), ow.add(counts, 2**62 + 1), ow.add(1.0, 2, out=x[:1].reshape(()))
        assert not before.is_reached()
        assert context.stats()["kernel_runs"] == 4
        assert [r.numpy().tolist() for r in results] == [
            [0.5, 2.5, 4.5, 6.5],
            [2**62 + 1, 2**62 + 2],
            3,
        ]


def test_a_transfer_to_pinned_memory_need_not_block():
    stream = ow.Stream()
    start = stream.record()
    pinned = ow.pinned(4)
    with ow.Context(stream=stream) as context:
        ow.transfer(pending_sum(stream), pinned, blocking=False)
    end = stream.record()
    assert not end.is_reached()
    context.synchronize()
    assert_array_equal(pinned, 2 * VALUES)
    assert end.seconds_since(start) > 0


class LikePyTorch:
    def __init__(self, stream):
        self.cuda_stream = stream.cuda_stream
        self.device = SimpleNamespace(index=1)


class LikeCuPy:
    def __init__(self, stream):
        self.device_id = 1
        self.stream = stream

    def __cuda_stream__(self):
        return self.stream.__cuda_stream__()


@pytest.mark.parametrize("kind", [LikePyTorch, LikeCuPy])
def test_a_foreign_stream_lives_as_long_as_its_arrays(kind):
    owner = ow.Stream("cuda:1")
    foreign = kind(owner)
    watch = weakref.ref(foreign)
    with pytest.raises(ow.Error, match="got one of cuda:1, expected cuda:0"):
        ow.Stream.borrow(foreign, "cuda:0")
    with ow.Context(stream=foreign):
        assert ow.current_stream("cuda:1") == owner
        array = ow.add(on_gpu(VALUES, "cuda:1"), 1)
    del foreign
    gc.collect()
    assert watch() is not None
    del array
    assert watch() is None


def test_the_pool_keeps_freed_memory_until_it_is_trimmed():
    pool = ow.device_pool()
    pool.trim()
    before = pool.used
    array = ow.empty(1024, device="cuda")
    assert pool.used == before + 4096
    del array
    ow.synchronize()
    assert (pool.used, pool.reserved) == (before, before + 4096)
    pool.trim()
    assert pool.reserved == before
