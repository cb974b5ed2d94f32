"""With this folder and tests/ on PYTHONPATH, every Python process has the emulated GPUs."""

import sys

from emulator import plugged_in

_for_good = plugged_in()
_for_good.__enter__()
sys.modules["cupyx"] = None  # the rest of CuPy cannot be imported on top of the stand-in
