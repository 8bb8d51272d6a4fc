"""What a job asks a cluster for, estimated from its model's size and its tokens. No result depends on it.

Memory is 2.5 GB and a quarter more than the weights need in their precision, with gradients and the
optimiser's state in training. Time is 15 minutes and twice that of the arithmetic, at 30 GFLOP/s a thread or
10 TFLOP/s on a GPU. A job of under five minutes gets one thread, so that short jobs run side by side.
"""

import math
from dataclasses import dataclass

from senselens.models.precision import BYTES_PER_WEIGHT
from senselens.models.spec import Precision

CORE_FLOPS, GPU_FLOPS = 3e10, 1e13  # per second, on the low side
GPU_GIGABYTES = 40  # where the run cannot see the GPUs, and the resource gpu_gb is not set
GPUS_PER_NODE = 8
MOST_THREADS = 8
ANALYSIS_BYTES = 2  # for each parameter: the activations and gradients of a job that looks inside a model


def operations_per_second(gpus: int, threads: int) -> float:
    return GPU_FLOPS if gpus else threads * CORE_FLOPS


@dataclass(frozen=True)
class Work:
    """The size of a job, from which its memory, threads, GPUs and time are estimated."""

    billions: float = 0  # of the model's parameters
    tokens: float = 0  # counted three times where gradients are taken
    extra_bytes: float = 0  # for each parameter, besides its weight
    uses_gpu: bool = True
    models: tuple[str, ...] = ()  # those that the job loads in their decided precision, one at a time
    precision: Precision = "float32"  # of the weights in memory. `Execution.work` sets it from `models`.

    @property
    def flops(self) -> float:
        return 2e9 * self.billions * self.tokens

    @property
    def gigabytes(self) -> float:
        return 1.25 * self.billions * (BYTES_PER_WEIGHT[self.precision] + self.extra_bytes)

    def gpus(self, available: int, gigabytes_each: float = GPU_GIGABYTES) -> int:
        wanted = math.ceil(self.gigabytes / gigabytes_each) if self.uses_gpu else 0
        return min(wanted, available, GPUS_PER_NODE)

    def threads(self, available_gpus: int) -> int:
        """Return the threads to ask for. Short jobs finish soonest side by side, on a core each."""
        if self.gpus(available_gpus):
            return 2
        return MOST_THREADS if self.flops / CORE_FLOPS > 300 else 1

    def megabytes(self) -> int:
        return round(2500 + 1000 * self.gigabytes)

    def minutes(self, available_gpus: int, threads: int) -> int:
        speed = operations_per_second(self.gpus(available_gpus), threads)
        return math.ceil(15 + self.gigabytes / 10 + 2 * self.flops / speed / 60)
