"""A simulated GPU, on which code can be tested for the faults that only a GPU shows.

    with simulated("cuda", count=2) as gpu:
        ...

Inside the block torch and nvidia-smi report GPUs, and tensors can be moved to them. Their numbers stay in the
CPU's memory, so the results are the CPU's. But they state the GPU as their device, and they follow its rules:

- An operation on tensors of two devices fails, and so does `numpy()`.
- Apple's GPU has no float64. Before torch 2.13, its causal attention in half precision sees later tokens.
- Memory that torch has held stays reserved, and nvidia-smi shows it as used, until `empty_cache()`.

It does not simulate speed, a GPU's rounding, autocast or running out of memory. Backward passes and other
threads run unchecked.
"""

import os
import sys
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

NAME = "Simulated GPU"
MACHINES = ("one", "two", "apple")  # of `simulated_for`
CPU = torch.device("cpu")
# These bring numbers to the host, which must first wait until the GPU has done all its work.
READS = {"item", "tolist", "allclose", "equal", "nonzero", "__bool__", "__float__", "__int__", "__index__"}
# These take tensors of two devices, and make no new tensor on either.
ACROSS_DEVICES = {
    *("copy_", "expand_as", "view_as", "reshape_as"),
    *("backward", "__set__", "_has_compatible_shallow_copy_type"),
}
ON_MANY_TENSORS = ("_fused_", "_foreach_")  # an optimizer's functions, whose step counts may lie on the CPU


def tensors_in(value):
    """Return the tensors in a value, which may be nested in lists, tuples and dicts."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [x for part in value for x in tensors_in(part)] if isinstance(value, list | tuple) else []


def device_of(tensor):
    """Return the device that a tensor claims. Its storage has that mark, so views and Parameters share it."""
    return getattr(tensor.untyped_storage(), "simulated_device", None) or tensor.device


def calling_line():
    """Return the innermost line of senselens that is running, as in "engines/padded.py:40", or None."""
    frame = sys._getframe()
    while frame:
        _, package, file = frame.f_code.co_filename.rpartition("workflow_scripts/senselens/")
        if package:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return None


class SimulatedGpu(TorchFunctionMode):
    """Sees every call of torch, runs it on the CPU, and marks the results with their device."""

    def __init__(self, kind="cuda", count=1, memory=int(80e9), capability=(9, 0)):
        super().__init__()
        self.kind, self.count, self.memory, self.capability = kind, count, memory, capability
        self.waits = Counter()  # reads, and copies between devices, with keys such as "read engines/x.py:40"
        self.shapes = Counter()  # calls of scaled_dot_product_attention, by the layouts of their tensors
        self.faults = []  # each broken rule, even if the code has caught its error and gone another way
        # Bytes, by the GPU's number: in tensors now, held by torch now, and the most that was ever held.
        self.live, self.reserved, self.peak = Counter(), Counter(), Counter()

    def device(self, name):
        """Return the device for any of torch's ways to name one. A GPU always gets its number."""
        device = torch.device(self.kind, name) if isinstance(name, int) else torch.device(name)
        return torch.device(self.kind, device.index or 0) if device.type == self.kind else device

    def mark(self, result, device):
        """Put the new tensors of a result on a device, and count their memory until they are freed."""
        for tensor in tensors_in(result) if device.type == self.kind else ():
            if self.kind == "mps" and tensor.dtype == torch.float64:
                raise self.fault(TypeError("Cannot convert a MPS Tensor to float64 dtype"))
            storage, number = tensor.untyped_storage(), device.index
            if not tensor.is_meta and not hasattr(storage, "simulated_device"):
                storage.simulated_device = device
                self.live[number] += storage.nbytes()
                self.reserved[number] = max(self.reserved[number], self.live[number])
                self.peak[number] = max(self.peak[number], self.reserved[number])
                weakref.finalize(storage, self.free, number, storage.nbytes())
        return result

    def free(self, number, size):
        self.live[number] -= size

    def empty_cache(self):
        for number in self.reserved:
            self.reserved[number] = self.live[number]

    def fault(self, error):
        self.faults.append(f"{error} ({calling_line()})")
        return error

    def count_wait(self, reason):
        if line := calling_line():
            self.waits[f"{reason} {line}"] += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__":
            return self.read_attribute(function, args[0])
        if function in (torch.device, torch._C._nn._parse_to):  # a bare number names a GPU
            is_number = args and type(args[0]) is int
            return function(*((self.device(args[0]), *args[1:]) if is_number else args), **kwargs)
        if name in ("to", "type_as"):
            return self.convert(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return self.convert(args[0], args[1] if args[1:] else name)
        if function is torch.autograd.grad:
            gradients = zip(function(*args, **kwargs), tensors_in(args[1]), strict=True)
            return tuple(self.mark(gradient, device_of(x)) for gradient, x in gradients)
        if kwargs.get("device") is not None:
            return self.create(function, args, kwargs)
        return self.compute(function, name, args, kwargs)

    def read_attribute(self, getter, tensor):
        attribute, device = getattr(getter.__self__, "__name__", ""), device_of(tensor)
        if attribute == "device":
            return device
        if attribute in ("is_cpu", "is_cuda", "is_mps"):
            return attribute == f"is_{device.type}"
        return self.mark(getter(tensor), device) if attribute == "grad" else getter(tensor)

    def convert(self, tensor, *targets, device=None, dtype=None, copy=False, **_):
        """Stand in for `Tensor.to`, whose arguments may be a device, a dtype or another tensor."""
        source = destination = device_of(tensor)
        for target in (*targets, device):
            if isinstance(target, Tensor):
                destination, dtype = device_of(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif target is not None and not isinstance(target, bool):
                destination = self.device(target)
        if "meta" in (source.type, destination.type):
            return tensor.to(destination if destination.type == "meta" else CPU, dtype)
        if destination != source:
            self.count_wait("copy")
        return self.mark(tensor.to(dtype or tensor.dtype, copy=copy or destination != source), destination)

    def create(self, function, args, kwargs):
        """Run a function that is told its device, such as `torch.zeros`."""
        device = self.device(kwargs["device"])
        result = function(*args, **kwargs | {"device": CPU if device.type == self.kind else device})
        if function in (torch.as_tensor, torch.asarray) and device_of(result) != device:
            result = result.clone()  # it would share its argument's memory
        return self.mark(result, device)

    def compute(self, function, name, args, kwargs):
        tensors = tensors_in((args, kwargs))
        devices = [device_of(tensor) for tensor in tensors]
        if name in ACROSS_DEVICES or all(device.type != self.kind for device in devices):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise self.fault(TypeError(f"can't convert {devices[0]} device type tensor to numpy"))
        if name in READS:
            self.count_wait("read")
        if name.startswith(ON_MANY_TENSORS):
            return self.mark(function(*args, **kwargs), devices[0])
        if len(used := devices_that_must_agree(name, args, tensors)) > 1:
            found = f"found at least two devices, {' and '.join(sorted(map(str, used)))}, in {name}"
            raise self.fault(RuntimeError(f"Expected all tensors to be on the same device, but {found}"))
        if name == "histc" and self.kind == "cuda":  # which takes integers there, as experts' routers give
            return self.mark(function(args[0].double(), *args[1:], **kwargs).to(args[0].dtype), used.pop())
        if name == "scaled_dot_product_attention":
            self.shapes[tuple((x.shape, x.stride(), x.dtype) for x in tensors)] += 1
            function = attention_of_old_mps if self.kind == "mps" and torch.__version__ < "2.13" else function
        return self.mark(function(*args, **kwargs), used.pop())


def devices_that_must_agree(name, args, tensors):
    """Return the devices of an operation. A single number and an index may lie on the CPU."""
    if name not in ("__getitem__", "__setitem__"):
        return {device_of(x) for x in tensors if x.dim() or device_of(x) != CPU}
    indices = {device_of(x) for x in tensors_in(args[1]) if x.dim()}
    values = [device_of(x) for x in tensors_in(args[2:]) if x.dim() and indices]  # a slice is copied into
    return {device_of(args[0]), *(indices - {CPU}), *values}


def attention_of_old_mps(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    """In half precision, each group of four tokens gets one causal mask (pytorch's issue 195910)."""
    if is_causal and query.dtype != torch.float32:
        group_ends = torch.arange(query.shape[-2]) // 4 * 4 + 3
        attn_mask, is_causal = torch.arange(key.shape[-2]) <= group_ends[:, None], False
    attend = torch._C._nn.scaled_dot_product_attention
    return attend(query, key, value, attn_mask, dropout_p, is_causal, **options)


def do_nothing(*_, **__):
    return None


def cuda_functions(gpu):
    """Return what stands in for the functions of torch.cuda."""

    def number(device=None):
        return gpu.device(0 if device is None else device).index

    def properties(device=None):
        major, minor = gpu.capability
        return SimpleNamespace(
            **{"name": NAME, "uuid": number(device), "total_memory": gpu.memory},
            **{"major": major, "minor": minor, "multi_processor_count": 132},
            **{"memory_clock_rate": 2_619_000, "memory_bus_width": 5120},
        )

    return {
        "is_available": lambda: True,
        "device_count": lambda: gpu.count,
        "current_device": lambda: 0,
        "device": lambda _: nullcontext(),
        "get_device_properties": properties,
        "get_device_name": lambda device=None: NAME,
        "get_device_capability": lambda device=None: gpu.capability,
        "is_bf16_supported": lambda including_emulation=True: including_emulation or gpu.capability >= (8, 0),
        "memory_allocated": lambda device=None: gpu.live[number(device)],
        "memory_reserved": lambda device=None: gpu.reserved[number(device)],
        "max_memory_reserved": lambda device=None: gpu.peak[number(device)],
        "mem_get_info": lambda device=None: (max(0, gpu.memory - gpu.reserved[number(device)]), gpu.memory),
        "empty_cache": gpu.empty_cache,
        "is_current_stream_capturing": lambda: False,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        **dict.fromkeys(("set_device", "set_rng_state", "synchronize"), do_nothing),
    }


def library_patches(gpu):
    """Yield the patches that make torch, accelerate and transformers see the GPU."""
    from accelerate.state import PartialState
    from torch.utils.checkpoint import _recomputation_hook

    @contextmanager
    def recomputing(*arguments):
        """Gradient checkpointing runs layers again inside the backward pass, where the GPU is not seen."""
        with _recomputation_hook(*arguments), gpu:
            yield

    yield patch("torch.utils.checkpoint._recomputation_hook", recomputing)
    compared = {"default": lambda x: {"shape": x.shape, "dtype": x.dtype}}  # There it cannot see the device.
    yield patch.dict("torch.utils.checkpoint._allowed_determinism_checks_to_fns", compared)
    yield patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1")  # or other threads would load the weights
    yield patch("transformers.modeling_utils.caching_allocator_warmup", do_nothing)
    yield patch.object(PartialState, "default_device", torch.device(gpu.kind, 0))
    is_apple = gpu.kind == "mps"  # A real GPU of the other kind is hidden.
    yield patch.object(torch.backends.mps, "is_available", lambda: is_apple)
    yield patch("transformers.training_args.is_torch_mps_available", lambda: is_apple)
    if is_apple:
        yield patch.object(torch.cuda, "is_available", lambda: False)
        functions = {"recommended_max_memory": lambda: gpu.memory, "empty_cache": gpu.empty_cache}
        yield patch.multiple(torch.mps, manual_seed=do_nothing, **functions)
        return
    functions = cuda_functions(gpu)
    yield patch.multiple(torch.cuda, **functions)
    yield patch.object(torch.cuda.random, "get_rng_state", functions["get_rng_state"])
    for module in ("big_modeling", "utils.modeling", "utils.operations") if gpu.count > 1 else ():
        name = f"accelerate.{module}.get_torch_accelerator_backend"  # which not every version has
        yield patch(name, lambda **_: ("cuda", torch.cuda), create=True)


@contextmanager
def new_trainer_state():
    """Make accelerate forget the device of the last Trainer, before and after the block."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(True)
    try:
        yield
    finally:
        AcceleratorState._reset_state(True)


@contextmanager
def installed(gpu):
    """Make the libraries see the GPU. Nothing of senselens is changed."""
    with ExitStack() as undo:
        for change in library_patches(gpu):
            undo.enter_context(change)
        with new_trainer_state(), gpu:
            yield gpu


def weight_bytes(resolved):
    """Return the size of a saved model, to which a GPU's memory can be fitted."""
    return sum(path.stat().st_size for path in Path(resolved.folder).glob("model*.safetensors"))


@contextmanager
def simulated(kind="cuda", count=1, memory=int(80e9), capability=(9, 0)):
    """Run the block as a job that was given `count` GPUs, each with `memory` bytes.

    `kind` is "cuda" or "mps". `capability` is NVIDIA's: (9, 0) for an H100, and (7, 5) for a T4.
    """
    from senselens.models import gpus

    gpu = SimulatedGpu(kind, count, memory, capability)

    def nvidia_smi(query):
        if kind != "cuda" or "compute-apps" in query:
            return []
        return [[f"GPU-{number}", str(gpu.reserved[number] >> 20)] for number in range(count)]

    with (
        patch.dict(os.environ, {gpus.DEVICE: "gpu"}),
        patch.object(gpus, "ask_nvidia_smi", nvidia_smi),
        installed(gpu),
    ):
        yield gpu


@contextmanager
def simulated_for(machine):
    """Simulate one of `MACHINES`. "two" spreads every model over both GPUs, and has the smallest batches."""
    settings = {"one": {}, "two": {"count": 2, "memory": int(50e6)}, "apple": {"kind": "mps"}}[machine]
    spreading = patch("senselens.models.devices.ONE_GPU_SHARE", 0) if machine == "two" else nullcontext()
    with spreading, simulated(**settings) as gpu:
        yield gpu


def say_which_device(request, real_gpus):
    """Name a slow check's device in pytest's output. Nobody must take a simulated pass for a real one."""
    device = real_gpus[0] if real_gpus else "a SIMULATED GPU, because torch sees no real one"
    plugins = request.config.pluginmanager
    with plugins.getplugin("capturemanager").global_and_fixture_disabled():
        plugins.getplugin("terminalreporter").write_line(f"{request.node.name} runs on {device}.", bold=True)
