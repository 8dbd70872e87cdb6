"""DistributedDataParallel, forked workers, and one OpenMP runtime."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from processes import finish, run, start

RANK = """
    import os
    from copy import deepcopy
    import torch
    from torch import distributed, nn
    from opweave.torch import report

    rank = int(os.environ["RANK"])
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", os.environ["MEETING"], rank=rank, world_size=2)
    torch.manual_seed(0)
    n = int(os.environ["WIDTH"])

    class Model(nn.Sequential):
        def forward(self, x):
            return super().forward(x)

    model = Model(
        nn.Conv2d(3, 16, 3), nn.GroupNorm(2, 16), nn.SiLU(), nn.Conv2d(16, 16, 3), nn.Flatten(),
        nn.Linear(256, n), nn.GELU(), nn.Linear(n, n), nn.LayerNorm(n), nn.Linear(n, 4),
    )
    alone = deepcopy(model)
    shared = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    options = {"strict": True, "tune": True, "tune_budget": 0.002, "cache_dir": os.environ["PLANS"]}
    fast = torch.compile(shared, backend="opweave", options=options)
    for step, batch in enumerate((8, 12)):
        x = torch.randn(batch, 3, 8, 8)
        model.zero_grad(), alone.zero_grad()
        fast(x.chunk(2)[rank]).square().mean().backward()
        alone(x).square().mean().backward()
        for ours, expected in zip(model.parameters(), alone.parameters()):
            torch.testing.assert_close(ours.grad, expected.grad)
        if step == 0:
            forwards = sum(graph.kind == "forward" for graph in report().graphs)
    distributed.barrier()
    distributed.destroy_process_group()
    print(json.dumps(ow.stats() | {"forwards": forwards}))
"""


def test_two_ranks_give_the_gradients_of_the_joined_batch_and_share_their_plans(tmp_path):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))

    def both(width):
        shared = {"MEETING": (tmp_path / str(width)).as_uri(), "PLANS": tmp_path / "plans"}
        ranks = [
            start(RANK, RANK=rank, WIDTH=width, GLOO_SOCKET_IFNAME=loopback, **shared)
            for rank in (0, 1)
        ]
        try:
            return [finish(rank)[0] for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()

    # Dynamo cuts a graph where a bucket is full.
    whole, split = both(64), both(640)
    assert min(rank["kernel_runs"] for rank in whole + split) > 0
    assert [rank["forwards"] for rank in whole] == [1, 1]
    assert min(rank["forwards"] for rank in split) > 1
    assert sum(rank["tunings"] for rank in whole) > 0
    assert min(rank["disk_hits"] for rank in split) > 0


def test_forked_workers_do_not_hang_after_or_between_compiled_calls():
    script = """
        import torch
        from torch.utils.data import DataLoader

        torch.set_num_threads(2)
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3), torch.nn.ReLU())
        fast = torch.compile(model, backend="opweave", options={"strict": True})
        images = torch.randn(16, 3, 64, 64)

        def collate(samples):
            batch = torch.stack(samples)
            torch.testing.assert_close(fast(batch), model(batch))
            return torch.from_dlpack(ow.add(batch, 1)).clone()

        fast(images[:4]).sum().backward()
        how = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
        for epoch in range(2):
            for batch in DataLoader(images, 4, collate_fn=collate, **how):
                torch.testing.assert_close(fast(batch), model(batch))
        print(json.dumps(ow.stats()))
    """
    assert run(script)[0]["kernel_runs"] >= 9


def output_of(script, **environment):
    return subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | environment, text=True, timeout=600
    )


@pytest.mark.parametrize("imports", ["opweave, torch", "torch, opweave"])
def test_either_import_order_gives_one_openmp_runtime(imports):
    maps = output_of(f"""if True:
        import {imports}
        x = torch.ones(512, 512)
        assert opweave.matmul(x @ x, x).numpy().min() == 512**2 and opweave.stats()["kernel_runs"]
        print(open("/proc/self/maps").read())
    """)
    assert len(set(re.findall(r"\S*/lib[gi]?omp[^/\s]*", maps))) == 1


def mock_torch(folder):
    (folder / "torch" / "lib").mkdir(parents=True)
    (folder / "torch" / "__init__.py").write_text("raise SystemExit('torch was imported')")
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


@pytest.mark.parametrize("name", ["libgomp.so.1", "libgomp-a34b3233.so.1"])
def test_the_runtime_that_torch_bundles_is_the_one_that_opweave_calls(name, tmp_path):
    environment = mock_torch(tmp_path)
    maps = output_of("import opweave; print(open('/proc/self/maps').read())")
    bundled = tmp_path / "torch" / "lib" / name
    shutil.copy(re.findall(r"\S*/lib[gi]?omp[^/\s]*", maps)[0], bundled)
    script = f"""if True:
        import opweave, ctypes, os, numpy
        threads = ctypes.CDLL({str(bundled)!r}, os.RTLD_NOLOAD).omp_get_max_threads
        first = ctypes.CDLL(None).omp_get_max_threads
        print(len({{ctypes.cast(each, ctypes.c_void_p).value for each in (threads, first)}}))
        ctypes.CDLL(None).omp_set_num_threads(3)
        with opweave.Context():
            ones = numpy.ones(2**20, "f4")
            print(opweave.policy()["threads"], opweave.add(ones, ones).numpy().min())
    """
    assert output_of(script, **environment).split() == ["1", "3", "2.0"]


def test_a_broken_bundle_does_not_stop_the_import(tmp_path):
    environment = mock_torch(tmp_path)
    (tmp_path / "torch" / "lib" / "libgomp.so.1").write_text("no library")
    assert (
        output_of("import opweave; print(opweave.stats()['kernel_runs'])", **environment) == "0\n"
    )
