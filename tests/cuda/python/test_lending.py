"""Python's blocks for a framework's memory and seeds, and what else such a front end asks for."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow

ONES = np.ones(256, np.float32)


@pytest.fixture
def stream():
    with ow.Context(stream=ow.Stream()):
        yield ow.current_stream()


def test_only_the_scopes_own_stream_gets_lent_memory(stream):
    x, block, asked = ow.from_dlpack(ONES).to("cuda"), ow.empty((256,), "f32", device="cuda"), []

    def allocate(size, device):
        asked.append((size, device))
        return block

    with ow.LendingScope(stream, allocate):
        with ow.Context(stream=ow.Stream()):
            ow.empty((8,), "f32", device="cuda")
        y = ow.add(x, x)
    ow.add(y, y)
    assert asked == [(1024, "cuda:0")]
    assert_array_equal(block.numpy(), 2 * ONES)


@pytest.mark.parametrize(
    ("give", "code"),
    [
        (lambda block: block[:8].__dlpack__(stream=-1), "invalid_argument"),
        (lambda block: block[64:].__dlpack__(stream=-1), "invalid_argument"),
        (lambda block: ONES, "invalid_argument"),
        (lambda block: 1 / 0, "out_of_memory"),
        (lambda block: None, "out_of_memory"),
    ],
    ids=["short", "misaligned", "on the CPU", "an exception", "no array"],
)
def test_an_allocator_that_gives_no_usable_memory_is_an_error(stream, give, code):
    block = ow.empty((4096,), "u8", device="cuda")
    scope = ow.LendingScope(stream, lambda *_: give(block))
    with scope, pytest.raises(ow.Error, match="the allocator") as error:
        ow.empty((64,), "f32", device="cuda")
    assert error.value.code == code


def test_a_block_opens_once_and_ends_in_order_on_its_own_thread(stream):
    outer, inner, errors = ow.LendingScope(stream, print), ow.LendingScope(stream, print), []

    def end(block):
        with pytest.raises(ow.Error, match="innermost first") as error:
            block.__exit__()
        errors.append(error)

    with outer, inner:
        with pytest.raises(ow.Error, match="is open"):
            outer.__enter__()
        end(outer)
        other = threading.Thread(target=end, args=[inner])
        other.start()
        other.join()
    assert len(errors) == 2


def test_a_seed_on_the_gpu_is_added_to_a_calls_own(stream):
    x = ow.from_dlpack(ONES).to("cuda")
    with ow.SeedScope(ow.from_dlpack(np.array(5)).to("cuda")):
        y = ow.dropout(x, 0.5, 2)
    assert_array_equal(y.numpy(), ow.dropout(x, 0.5, 7).numpy())


def test_a_report_is_of_the_program_for_the_destinations_and_lists_all_operands(stream):
    graph = ow.Graph(lambda a: ow.mul(a["x"], a["w"]), {"x": ("f32", [256])}, {"w": 2 * ONES})
    engine, x = ow.compile(graph, device="cuda"), ow.from_dlpack(ONES).to("cuda")
    (step,) = engine.explain([x], out=[x]).steps
    assert (step.action, engine.explain([x]).steps[0].action) == ("in_place", "direct")
    assert step.reads == 2 * step.writes == 2 * [("f32", (256,), (1,))]
    assert_array_equal(x.numpy(), ONES)
