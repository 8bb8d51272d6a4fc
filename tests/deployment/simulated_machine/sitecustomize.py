"""Gives a simulated GPU to the programs that a run starts. Python runs it if its folder is in PYTHONPATH.

That imports torch, which takes seconds. So it is done only for the program that counts the GPUs, and for the
jobs that have asked for one.
"""

import re
import sys

if re.search(r"models/gpus\.py$|workflow/launch\.py .*--gpus[= ][1-9]", " ".join(sys.orig_argv)):
    from simulated_gpu import SimulatedGpu, installed

    simulation = installed(SimulatedGpu())  # It lasts for as long as this name does.
    simulation.__enter__()
