from pathlib import Path

import pytest

import textfields

from .releases import RELEASES, ROOT, Release

pytest.register_assert_rewrite("compat.saving")


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    assert Path(textfields.__file__).resolve().is_relative_to(ROOT / "textfields")
    return Release(request.param)
