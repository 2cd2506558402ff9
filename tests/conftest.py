import functools
import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public corpora."""
    folder = os.environ.get("TEXTFIELDS_TEST_DATA")
    if not folder:
        pytest.skip("needs the public corpora: set TEXTFIELDS_TEST_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTFIELDS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imported libraries live to the end, so spare the garbage collector their objects."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time, and parallel workers must agree on the names of tests."""
    return argname if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and (reason := _why_no_hub()):
        pytest.skip(f"needs the Hugging Face Hub: {reason}")


@functools.cache
def _why_no_hub():
    try:
        import huggingface_hub as hub

        hub.get_hf_file_metadata(hub.hf_hub_url("openai-community/gpt2", "config.json"))
    except Exception as error:  # the kinds depend on its version, and on its HTTP client
        return type(error).__name__
    return None
