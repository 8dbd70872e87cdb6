"""What holds with or without a GPU. tests/cuda/python has the rest."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow
from processes import run


def test_asking_for_a_gpu_that_is_not_there_names_the_cause():
    script = """
        class Foreign:
            def __dlpack__(self, **keywords): raise AssertionError
            def __dlpack_device__(self): return 2, 0

        def failure(request):
            try:
                request()
            except ow.Error as error:
                return error.code, str(error)

        print(json.dumps([failure(request) for request in (
            lambda: ow.zeros(2).to("cuda"),
            lambda: ow.empty(2, device="cuda:0"),
            lambda: ow.pinned(2),
            lambda: ow.relu(Foreign()),
            lambda: ow.Context(stream=0),
            lambda: ow.device_pool().used,
            ow.current_stream,
            ow.Stream,
        )]))
    """
    failures, _ = run(script, CUDA_VISIBLE_DEVICES="")
    causes = "NVIDIA driver|sees no GPU|stub|without the CUDA toolkit|does not load"
    for code, message in failures:
        assert code == "device"
        assert re.search(f"cannot use cuda:0: .*({causes})", message)


def test_using_only_the_cpu_maps_nothing_of_cuda():
    script = """
        with ow.Context(device="cpu", stream=ow.Stream("cpu"), deny=["cudnn"], tune=True):
            x = ow.add(np.ones((2, 2), np.float32), 1)
            ow.transfer(ow.matmul(x, ow.freeze(x)), ow.zeros((2, 2)))
            np.from_dlpack(x.to("cpu"))
            ow.explain(ow.relu, x)
            ow.synchronize()
        print(json.dumps(open("/proc/self/maps").read()))
    """
    maps, _ = run(script)
    assert "libopweave.so" in maps
    assert re.findall(r"lib(?:opweave_cuda|cuda|cudnn|cublas)\S*", maps) == []


def test_the_cpus_stream_has_done_its_work():
    stream = ow.current_stream("cpu")
    assert (stream.device, stream) == ("cpu", ow.Stream.default("cpu"))
    assert stream.record().is_reached()


def test_a_transfer_on_the_cpu_is_a_copy():
    to = np.zeros((2, 2), np.float32)
    ow.transfer(np.eye(2, dtype=np.float32), to.T)
    assert_array_equal(to, np.eye(2))


def test_an_export_from_the_cpu_takes_no_stream_and_no_unknown_device():
    with pytest.raises(ow.Error, match="stream is 1, expected None"):
        ow.zeros(2).__dlpack__(stream=1)
    with pytest.raises(BufferError, match="type 10"):
        ow.zeros(2).__dlpack__(dl_device=(10, 0))


@pytest.mark.parametrize("stream", ["cuda", -1, True, 1.0])
def test_what_is_not_a_stream_is_an_error(stream):
    with pytest.raises(ow.Error, match="expected a Stream"):
        ow.Context(stream=stream)
