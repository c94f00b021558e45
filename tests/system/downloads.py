"""Public models, from the Hugging Face cache or else from the hub."""

import os
from pathlib import Path

import huggingface_hub as hub
import pytest

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


def cannot_download(reason):
    """A developer may be without a network, but CI must run every test."""
    if os.environ.get("HPINFER_REQUIRE_DOWNLOADS"):
        pytest.fail(reason)
    pytest.skip(reason)


def model_folder(name, more_files=()):
    wanted = ["config.json", "model.safetensors", *more_files]
    if not all(isinstance(hub.try_to_load_from_cache(name, file), str) for file in wanted):
        try:
            # A download retries for minutes, so one quick request first finds out whether it can work.
            hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=10)
            # Each by name, since a mirror of the hub may not list a model's files.
            for file in wanted:
                hub.hf_hub_download(name, file)
        except Exception as error:
            cannot_download(f"{name} is not cached and cannot be downloaded: {error!r}")
    return Path(hub.try_to_load_from_cache(name, "config.json")).parent
