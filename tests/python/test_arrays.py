import ctypes
import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opweave as ow
from peers.movement import DTYPES


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(("name", "dtype"), DTYPES.items())
def test_tensors_cross_both_ways_without_a_copy(name, dtype):
    tensor = torch.arange(12).reshape(3, 4).to(dtype).t()[1:]
    array = ow.from_dlpack(tensor)
    assert (array.dtype, array.shape, array.strides) == (name, (3, 3), (1, 4))
    back = torch.from_dlpack(array)
    assert back.data_ptr() == tensor.data_ptr()
    assert torch.equal(back, tensor)
    assert array.astype(dtype).dtype == name


def test_an_array_keeps_its_source_alive_and_no_longer():
    source = counting(4)
    watch = weakref.ref(source)
    view = ow.from_dlpack(source)[::-1]
    ow.relu(view)
    view.__dlpack__()  # A capsule that nobody takes.
    del source
    assert_array_equal(view.numpy(), [3, 2, 1, 0])
    del view
    gc.collect()
    assert watch() is None


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c", "nChw16c"])
@pytest.mark.parametrize(
    "key",
    [
        1,
        np.s_[:, 16:32],
        np.s_[:, 3:21],
        np.s_[..., ::-1],
        np.s_[-1, None, 34, :, 1],
        np.s_[:0],
        (),
    ],
)
def test_indexing_follows_numpy(layout, key):
    values = counting(2, 35, 2, 3)
    array = ow.from_dlpack(values).to_layout(layout)
    assert array.layout == layout
    assert_array_equal(array[key].numpy(), values[key], strict=True)
    assert_array_equal(array.reshape(2, -1), values.reshape(2, -1))


def test_iteration_is_over_the_first_axis():
    assert [row.numpy().tolist() for row in ow.from_dlpack(counting(2, 2))] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("key", [5, (0, 0, 0), 1.5, [0], True, np.s_[::0], np.s_[..., ...], 2**70])
def test_bad_indices_are_errors(key):
    with pytest.raises(ow.Error):
        ow.zeros((2, 3))[key]


def test_read_only_memory_stays_so():
    source = counting(3)
    source.flags.writeable = False
    with pytest.raises(ow.Error, match="read-only"):
        ow.relu(source, out=source)
    assert not ow.freeze(counting(3)).numpy().flags.writeable


def test_pytorch_cannot_change_a_frozen_array():
    frozen = ow.freeze(counting(3))
    torch.from_dlpack(frozen).zero_()
    assert_array_equal(frozen, [0, 1, 2])


READ_ONLY, IS_COPIED = 1, 2


def flags_of(capsule):
    """They follow the version, the context and the deleter in a DLManagedTensorVersioned."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return ctypes.c_uint64.from_address(tensor + 24).value


@pytest.mark.parametrize(
    ("make", "copy", "flags"),
    [
        (ow.from_dlpack, None, 0),
        (ow.from_dlpack, False, 0),
        (ow.from_dlpack, True, IS_COPIED),
        (ow.freeze, None, IS_COPIED | READ_ONLY),
        (ow.freeze, False, READ_ONLY),
        (ow.freeze, True, IS_COPIED),
    ],
)
def test_an_export_says_whether_it_is_a_copy(make, copy, flags):
    array = make(counting(3))
    capsule = array.__dlpack__(max_version=(1, 0), copy=copy)
    assert flags_of(capsule) == flags
    is_shared = np.shares_memory(ow.from_dlpack(capsule).numpy(), array.numpy())
    assert is_shared == (not flags & IS_COPIED)


@pytest.mark.parametrize("max_version", [None, (0, 8)])
def test_an_old_consumer_gets_a_copy_of_a_frozen_array(max_version):
    frozen = ow.freeze(counting(3))
    capsule = frozen.__dlpack__(max_version=max_version)
    assert '"dltensor"' in repr(capsule)
    assert torch.from_dlpack(capsule).add_(1).tolist() == [1, 2, 3]
    assert_array_equal(frozen, [0, 1, 2])


@pytest.mark.parametrize(
    ("array", "keywords", "code"),
    [
        (ow.zeros((1, 3, 2, 2), layout="nChw8c"), {"max_version": (1, 0)}, "unsupported"),
        (ow.freeze(counting(3)), {"max_version": (0, 8), "copy": False}, "read_only"),
        (ow.zeros(3), {"dl_device": (2, 0), "copy": False}, "device"),
        (ow.zeros(3), {"dl_device": (10, 0)}, "device"),
    ],
)
def test_a_refused_export_is_a_buffer_error_and_one_of_ours(array, keywords, code):
    with pytest.raises(BufferError) as caught:
        array.__dlpack__(**keywords)
    assert isinstance(caught.value, ow.Error) and caught.value.code == code


def test_a_blocked_array_leaves_only_by_conversion():
    blocked = ow.zeros((1, 3, 2, 2), layout="nChw8c")
    with pytest.raises(ow.Error, match="to_layout"):
        np.from_dlpack(blocked)
    assert np.asarray(blocked).shape == (1, 3, 2, 2)


def test_misaligned_memory_is_read_and_written():
    tensor = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1)
    ow.add(tensor, 2, out=tensor)
    assert ow.from_dlpack(tensor).numpy().tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize("rows", [1, 40])
def test_misaligned_weights_are_read_where_they_lie(rows):
    def shifted(tensor):
        place = torch.frombuffer(bytearray(tensor.nbytes + 1), dtype=tensor.dtype, offset=1)
        return place.view(tensor.shape).copy_(tensor)

    x, weights, bias = (torch.randint(-3, 4, s).float() for s in ((rows, 200), (200, 200), (200,)))
    with ow.Context(strict=True):
        picked = ow.embedding(shifted(weights), torch.arange(rows))
        for order in (shifted(weights), shifted(weights).T):
            assert torch.equal(
                torch.from_dlpack(ow.linear(x, order, shifted(bias))), x @ order.T + bias
            )
    assert torch.equal(torch.from_dlpack(picked), weights[:rows])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([1.0], "list"),
        (np.zeros(2, np.int16), "int16"),
        (np.zeros([1] * 9), "at most 8"),
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, dtype=torch.cfloat).conj().imag, "resolve_neg"),
    ],
)
def test_what_cannot_be_imported_says_why(source, message):
    with pytest.raises(ow.Error, match=f"relu: x: .*{message}"):
        ow.relu(source)
