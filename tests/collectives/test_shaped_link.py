"""The fits, compared with a link of a known rate."""

import os
import re
import subprocess

import pytest


@pytest.mark.parametrize("bytes_per_s", [4e6, 8e6])
def test_fitted_bandwidth_is_the_shaped_rate(shaped_link, bytes_per_s):
    shaped_link.shape(bytes_per_s)
    command = shaped_link.launch([os.environ["GROUP_RANKS"], "--gtest_filter=LinkFit.*"])
    printed = subprocess.check_output(command, text=True, timeout=60)
    print(printed)  # pytest -s shows the fits
    fitted = {name: float(rate) for name, rate in re.findall(r"^fit (\S+) \S+ (\S+)$", printed, re.MULTILINE)}
    kinds = ("all-reduce", "all-gather", "send", "transport")
    assert fitted == pytest.approx(dict.fromkeys(kinds, bytes_per_s), rel=0.15)
