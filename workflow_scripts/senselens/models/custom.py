"""A custom model: any torch module or function from token ids to logits, such as nanoGPT's."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, takewhile
from traceback import walk_stack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from senselens.errors import UserError, users_traceback
from senselens.models.attention_kernels import suitable_attention
from senselens.models.devices import is_out_of_memory
from senselens.models.resolved import ResolvedModel
from senselens.models.undisturbed import has_sharded_weights, reshard, undisturbed

Function = Callable[[Tensor], Any]
SHORTEST_ROW = 2  # tokens. nanochat cannot take fewer.
MOST_TRIALS = 500
HALF_PRECISIONS = (torch.bfloat16, torch.float16)
# Where litgpt, nanoGPT, nanochat, torchtitan and transformers state the window.
WINDOW_KEYS = ("max_seq_length", "block_size", "sequence_len", "max_seq_len", "max_position_embeddings")


def load_line(function: str, window: str = "window") -> str:
    """Return the line of code that a message gives as its mend."""
    return f"senselens.load_model({function}, tokenizer=tokenizer, window={window})"


class ModelFailed(UserError):
    """The user's own code has raised an error inside a forward pass."""


class StartAgain(BaseException):
    """The signal that stops a trial call. It is no `Exception`, so the user's code does not catch it."""


@dataclass
class UsedModules:
    """The modules that a function calls. A plain function shows them only while it runs."""

    modules: dict[nn.Module, None] = field(default_factory=dict)  # in the order in which they were met
    half_precision: torch.dtype | None = None  # if some module computes in one

    def each_weight(self) -> Iterator[nn.Parameter]:
        return (weight for module in self.modules for weight in module.parameters(recurse=False))

    @property
    def weights(self) -> list[nn.Parameter]:
        return list(dict.fromkeys(self.each_weight()))

    @property
    def device(self) -> torch.device:
        """Where the token ids go. With FSDP's offloading, weights wait on the CPU but compute on a GPU."""
        weight = next(self.each_weight(), None)
        if weight is None:
            return torch.get_default_device()
        mesh_kind = getattr(getattr(weight, "device_mesh", None), "device_type", weight.device.type)
        return weight.device if mesh_kind == weight.device.type else torch.device(mesh_kind)

    def note_precision(self, inputs: tuple[Any, ...]) -> None:
        """Record the half precision, if a module's inputs or autocast are in one."""
        kind = self.device.type
        dtypes = [argument.dtype for argument in inputs if isinstance(argument, Tensor)]
        dtypes += [torch.get_autocast_dtype(kind)] if torch.is_autocast_enabled(kind) else []
        self.half_precision = next(
            (dtype for dtype in dtypes if dtype in HALF_PRECISIONS), self.half_precision
        )


def modules_named_in(function: Function) -> list[nn.Module]:
    """Return the module that a function is, belongs to, is given by `partial`, or calls a method of."""
    named = [function, getattr(function, "__self__", None)]
    if isinstance(function, partial):
        named += [*modules_named_in(function.func), *function.args, *function.keywords.values()]
    elif inspect.isfunction(function):
        with suppress(ValueError):  # it names a variable that has no value yet
            variables = inspect.getclosurevars(function)
            named += [*variables.nonlocals.values(), *variables.globals.values()]
    return [value for value in named if isinstance(value, nn.Module)]


def find_used_modules(function: Function) -> UsedModules:
    """Call a function on two tokens, and return the modules that it uses.

    The trial starts again whenever it meets a new module with weights, before that module runs. So none
    runs in training mode, or on the wrong device.
    """
    used = UsedModules({part: None for owner in modules_named_in(function) for part in owner.modules()})

    def meet(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if module not in used.modules:
            # A module whose `forward` is called directly passes no hook, but is among the callers.
            stack = (frame for frame, _ in walk_stack(None))
            users_frames = takewhile(lambda frame: frame.f_code is not call.__code__, stack)
            instances = [frame.f_locals.get("self") for frame in users_frames]
            callers = [instance for instance in instances if isinstance(instance, nn.Module)]
            used.modules |= {part: None for owner in (*reversed(callers), module) for part in owner.modules()}
            if any(True for _ in chain(module.parameters(), module.buffers())):
                raise StartAgain
        used.note_precision(inputs)

    for _ in range(MOST_TRIALS):
        with (
            suppress(StartAgain),
            undisturbed(list(used.modules), used.device),
            suitable_attention(used.device),
            torch.no_grad(),
            register_module_forward_pre_hook(meet),
            warnings.catch_warnings(action="ignore"),  # torch.compile warns of such a hook
        ):
            call(function, torch.zeros(1, SHORTEST_ROW, dtype=torch.long, device=used.device))
            return used
    raise UserError(
        "The function builds new layers each time that it is called. Build them once, outside it."
    )


def call(function: Function, ids: Tensor) -> Any:
    """Return the function's output. An error in it is the user's, and is shown with her own traceback."""
    try:
        return function(ids)
    except Exception as error:
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise
        raise ModelFailed(
            f"The model failed on token ids of the shape {list(ids.shape)}. It must take any number of rows, "
            f"with any length from {SHORTEST_ROW} up to its `window`.\n{users_traceback(error)}"
        ) from error


def logits_in(output: Any) -> Any:
    """Return the logits of an output. nanoGPT gives (logits, loss), and others an object that holds them."""
    if isinstance(output, Mapping):
        return output.get("logits")
    if hasattr(output, "logits") or not isinstance(output, tuple | list):
        return getattr(output, "logits", output)
    places = [at for at, part in enumerate(output) if isinstance(part, Tensor) and part.dim() > 1]
    if len(places) > 1:
        shapes = " and ".join(str(list(output[at].shape)) for at in places)
        raise UserError(
            f"The model returns tensors of the shapes {shapes}, and nothing says which are the logits. Pick "
            f"the logits, as in:\n    {load_line(f'lambda ids: net(ids)[{places[-1]}]')}"
        )
    return output[places[0]] if places else None


def stated_window(used: UsedModules) -> int | None:
    """Return the window that the outermost module or its config states, if any does."""
    for module in used.modules:
        for owner in (module, getattr(module, "config", None), getattr(module, "model_args", None)):
            stated = (getattr(owner, key, None) for key in WINDOW_KEYS)
            if window := next((length for length in stated if isinstance(length, int)), None):
                return window
        if next(module.children(), None) is None:  # further in, `block_size` may mean something else
            break
    return None


@dataclass(eq=False)
class CustomModel:
    """A user's function from token ids to logits, with its tokenizer and its context window."""

    resolved: ResolvedModel
    function: Function
    tokenizer: Any  # of transformers, or a CustomTokenizer
    window: int
    used: UsedModules
    more_end_tokens: tuple[int, ...] = ()  # besides the tokenizer's
    short_length: int = 0  # as for a model of transformers. It is 0 if no length changes a whole batch.

    # It gives its tokens' probabilities and nothing else.
    masked, head, blend, reads_line_break_as_eos = False, None, None, False

    @property
    def name(self) -> str:
        return self.resolved.name

    @property
    def modules(self) -> list[nn.Module]:
        return list(self.used.modules)

    @property
    def device(self) -> torch.device:
        return self.used.device

    @property
    def is_sharded(self) -> bool:
        return has_sharded_weights(self.modules)

    @property
    def end_tokens(self) -> list[int]:
        return [token for token in (self.tokenizer.eos_token_id, *self.more_end_tokens) if token is not None]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Prepare the modules for calls of `logits`, and leave their training as it was afterwards."""
        with undisturbed(self.modules, self.device), suitable_attention(self.device), torch.no_grad():
            yield

    def logits(self, ids: Tensor) -> Tensor:
        """Return [row, token, vocabulary] for ids [row, token]."""
        output = call(self.function, ids.to(self.device))
        reshard(self.modules)  # so that every pass gathers the same weights, on every rank
        logits = logits_in(output)
        if not (isinstance(logits, Tensor) and logits.is_floating_point()):
            raise UserError(
                f"The model returns a {type(output).__name__}, in which there are no logits. Give a function "
                f"that returns them:\n    {load_line('lambda ids: logits_of(net(ids))')}"
            )
        if logits.shape[:-1] == ids.shape:
            return logits.full_tensor() if hasattr(logits, "full_tensor") else logits
        if logits.shape[:-1] in ((len(ids), 1), (len(ids),)):
            raise UserError(
                "The model gives logits for the last position only, as nanoGPT does without targets. Scoring "
                f"needs them for every position:\n    {load_line('lambda ids: net(ids, ids)[0]')}"
            )
        mend = "view(*ids.shape, -1)"
        if logits.dim() == 3 and logits.shape[:2] == ids.shape[::-1]:
            mend = "transpose(0, 1)"
        elif logits.dim() == 3 and logits.shape[::2] == ids.shape:
            mend = "transpose(1, 2)"
        raise UserError(
            f"For token ids of the shape {list(ids.shape)}, the model gives logits of the shape "
            f"{list(logits.shape)}. They must be [row, token, vocabulary]. Check `window`, or reshape them:\n"
            f"    {load_line(f'lambda ids: net(ids).{mend}')}"
        )

    @cached_property
    def first_logits(self) -> Tensor:
        """The logits for a few tokens, which show the vocabulary's size and the precision."""
        with self.running():
            return self.logits(torch.zeros(1, min(3, self.window), dtype=torch.long)).cpu()

    @property
    def vocabulary(self) -> int:
        return self.first_logits.shape[-1]

    @property
    def precision(self) -> str:
        """The lowest precision that it is seen to compute in."""
        dtypes = [self.used.half_precision, self.first_logits.dtype]
        dtypes += [weight.dtype for weight in self.used.weights]
        lowest = next((dtype for dtype in dtypes if dtype in HALF_PRECISIONS), torch.float32)
        return str(lowest).removeprefix("torch.")

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            **{key: getattr(self.resolved, key) for key in ("name", "source", "revision", "chat", "system")},
            "chat_options": self.resolved.chat_options,
            "architecture": type(next(iter(self.used.modules), self.function)).__name__,
            "parameters": sum(weight.numel() for weight in self.used.weights) or None,
            "window": self.window,
            "bos": self.tokenizer.bos_token_id,
            "device": self.device.type,
            "threads": torch.get_num_threads(),
            "dtype": self.precision,
        }
