import subprocess
import sys

import pytest

FORK_THEN_CHECK = """
import os, sys
from recarena.report.figures.fonts import build_subset_font

path = build_subset_font()
if os.fork() == 0:
    sys.exit()
os.wait()
print(path.exists())
"""


@pytest.mark.slow
def test_font_survives_exit_of_forked_process():
    assert subprocess.check_output([sys.executable, "-c", FORK_THEN_CHECK], text=True) == "True\n"
