"""Resident memory stays level, and the host's settings stay as they are."""

import pytest

from processes import run

RESIDENT = """
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20
"""
ONEDNN = """
    import ctypes
    [path] = {line.split()[-1] for line in open("/proc/self/maps") if "libdnnl" in line}
    onednn = ctypes.CDLL(path)
"""
# Each step makes a result a little larger than the last, and frees the one before.
GROWING = {
    "kv_cache": "k, v = (ow.concat([a, new], axis=2) for a in (k, v)); ow.attention(new, k, v)",
    "elementwise": "k = ow.relu(ow.zeros((step + 1, 256)))",
    "conversion": "k = ow.zeros((step + 1, 16, 16)).permute(2, 1, 0).to_layout('row_major')",
}


@pytest.mark.parametrize("step", GROWING.values(), ids=GROWING.keys())
def test_memory_stays_level_while_results_keep_growing(step):
    script = f"""
    k = v = new = ow.zeros((1, 4, 1, 64))
    sizes = []
    for step in range(2000):
        {step}
        sizes.append(resident())
    print(max(sizes) - sizes[0])
    """
    # The results reach 2 MiB each, and add up to 2 GiB or more.
    assert run(RESIDENT + script)[0] < 64


def test_a_warm_call_gets_a_large_result_without_new_pages():
    script = """
        import resource
        faults = []
        for mebibytes in (0.25, 3, 31):
            x = ow.zeros((int(mebibytes * 2**18),))
            for calls in (10, 20):
                before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
                for _ in range(calls):
                    ow.relu(x)
            faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
        print(faults)
    """
    assert max(run(script)[0]) < 20


@pytest.mark.parametrize("capacity", [0, 1024])
def test_the_capacity_of_onednns_cache_is_the_hosts(capacity):
    script = f"""
    onednn.dnnl_set_primitive_cache_capacity({capacity})
    convolve([0], only="onednn", cache_dir="")
    capacity = ctypes.c_int()
    onednn.dnnl_get_primitive_cache_capacity(ctypes.byref(capacity))
    assert capacity.value == {capacity}
    """
    assert run(ONEDNN + script)[0]["plan_builds"] > 0


def test_a_cap_that_the_host_gave_onednn_stands():
    script = """
    ow.relu(np.ones(1))
    print(onednn.dnnl_get_effective_cpu_isa())
    """
    alone, _ = run(ONEDNN + script, ONEDNN_MAX_CPU_ISA="SSE41")
    assert run(ONEDNN + script, ONEDNN_MAX_CPU_ISA="SSE41", OPWEAVE_MAX_ISA="avx2")[0] == alone


def test_memory_is_bounded_when_onednns_cache_is_full_of_its_largest_primitives():
    script = """
    matrix, weights = ow.zeros((1600, 16)), ow.freeze(np.ones((16, 16), np.float32))
    before = resident()
    with ow.Context(only="onednn"):
        for rows in range(8, 1600):
            ow.linear(matrix[:rows], weights)
    print(resident() - before)
    """
    assert run(RESIDENT + script)[0] < 512
