"""The tests of pretrained models skip only when the hub is out of reach."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import hf_hub_download, snapshot_download

from hub import downloaded

DOWNLOADS = {
    "file": (hf_hub_download, "a/b", "config.json"),
    "snapshot": (snapshot_download, "a/b"),
}


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)


def outcome(kind, port, folder):
    with pytest.raises((OSError, pytest.skip.Exception)) as caught:
        endpoint = f"http://127.0.0.1:{port}"
        downloaded(*DOWNLOADS[kind], endpoint=endpoint, cache_dir=folder, token=False)
    return "skipped" if caught.type is pytest.skip.Exception else "failed"


@pytest.mark.parametrize("status", [403, 404, 503])
@pytest.mark.parametrize("kind", DOWNLOADS)
def test_an_error_from_the_hub_fails_the_test(kind, status, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert outcome(kind, server.server_port, tmp_path) == "failed"
        finally:
            server.shutdown()


@pytest.mark.parametrize("kind", DOWNLOADS)
def test_a_hub_that_takes_no_connection_skips_the_test(kind, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert outcome(kind, deaf.getsockname()[1], tmp_path) == "skipped"
