"""docs/contracts.md, held to the headers and the signatures. OPWEAVE_UPDATE_DOCS=1 rewrites it."""

import os
import re
from collections import Counter

import opweave as ow
import write_contracts


def test_the_page_is_up_to_date():
    page = write_contracts.page()
    if "OPWEAVE_UPDATE_DOCS" in os.environ:
        write_contracts.PAGE.write_text(page, encoding="utf-8")
    written = write_contracts.PAGE.read_text(encoding="utf-8")
    assert written.splitlines() == page.splitlines(), "OPWEAVE_UPDATE_DOCS=1 rewrites it"


def test_every_operator_has_one_signature():
    samples = "".join(re.findall(r"^```text\n(.*?)^```", write_contracts.page(), re.S | re.M))
    counts = Counter(re.findall(r"^(\w+)\(", samples, re.M))
    assert [op.name for op in ow.operators() if counts[op.name] != 1] == []


def test_every_operators_comment_is_on_the_page():
    page = " ".join(write_contracts.page().split())
    functions = write_contracts.Reference().functions
    comments = {op.name: " ".join(functions[op.name].comment.split()) for op in ow.operators()}
    assert [name for name, comment in comments.items() if comment not in page] == []


def test_a_shared_comment_is_written_once():
    page = " ".join(write_contracts.page().split())
    of_functions = "Only `not_equal` is true of NaN."
    of_an_option = "Keeps the reduced axes, with a size of 1."
    of_a_family = "Windows follow PyTorch."
    assert [page.count(each) for each in (of_functions, of_an_option, of_a_family)] == [1, 1, 1]
