"""Downloads from Hugging Face for the tests of pretrained models."""

import pytest
from httpx2 import ConnectError, ConnectTimeout
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled


def downloaded(download, *arguments, **keywords):
    """Skips the test only if no connection can be made. An error that the hub sends fails it."""
    try:
        return download(*arguments, **keywords)
    except LocalEntryNotFoundError as error:
        if not isinstance(error.__cause__, ConnectError | ConnectTimeout | OfflineModeIsEnabled):
            raise
        pytest.skip(f"Hugging Face is out of reach: {error.__cause__}")


def pretrained(kind, name):
    files = ["config.json", "model.safetensors"]
    return kind.from_pretrained(downloaded(snapshot_download, name, allow_patterns=files)).eval()
