"""A resolved model: where its weights lie on this machine, and exactly which they are."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, digest, read_json, write_json
from senselens.models.folders import TOKENIZER_FILES, checkpoint_files, files_revision, matching, model_files
from senselens.models.served import Fingerprint
from senselens.models.spec import ModelSpec


class ChangedWeights(UserError):
    """A model's files are not those that the run began with."""


@dataclass(frozen=True, kw_only=True)
class ResolvedModel(ModelSpec):
    """A model whose files have been found or downloaded. It is stored in results/models/."""

    folder: str | None = None
    tokenizer_folder: str | None = None  # if the tokenizer does not lie in `folder`
    tokenizer_revision: str | None = None  # the hash of a tokenizer outside `folder`, or of a chat template
    adapted: "ResolvedModel | None" = None  # the base model, if this is an adapter
    fingerprint: Fingerprint | None = None  # of a served model
    uses_blend: bool = True  # if not, a model with a blend is scored as the language model that it also is

    def on_task(self, task: str) -> "ResolvedModel":
        """Return the model as it answers this task: with its blend only if it was fine-tuned on it."""
        return replace(self, uses_blend=self.is_own(task))

    @property
    def additions(self) -> str:
        """A hash of what decides its scores besides its own files. It is empty if nothing does."""
        parts = [self.adapted and self.adapted.revision, self.tokenizer_revision, self.chat, self.system]
        if self.chat_options:
            parts.append(self.chat_options)
        return digest(map(str, parts)) if any(parts) else ""


RESOLVED_READER = TypeAdapter(ResolvedModel)


def own_files(spec: ModelSpec) -> list[Path]:
    """Return the local files of the model itself, without those of its base or of another's tokenizer."""
    if spec.loader:
        return checkpoint_files(Path(spec.source)) if spec.place == "folder" else []
    if spec.place == "file":
        return [Path(spec.source)]
    return model_files(Path(spec.source)) if spec.place == "folder" else []


def tokenizer_revision(folder: Path) -> str:
    return files_revision(matching(folder, TOKENIZER_FILES))


def write_resolved(path: Path, resolved: ResolvedModel) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **asdict(resolved)})


def refuse_changed(resolved: ResolvedModel) -> None:
    """Refuse a model whose files have changed since they were hashed.

    Scores are cached under the hash of a model's files, so they must still be those that were hashed.
    """
    for part in filter(None, (resolved, resolved.adapted)):
        with suppress(FileNotFoundError):
            if (
                part.place not in ("folder", "file", "deleted")
                or files_revision(own_files(part)) == part.revision
            ):
                continue
        raise ChangedWeights(
            f"{part.source} was changed or deleted during the run. Run the same command again."
        )


def read_resolved(path: Path, items: Path | None = None) -> ResolvedModel:
    """Read a resolved model. The task of `items`, which it will answer, decides whether it uses its blend."""
    resolved = RESOLVED_READER.validate_python(read_json(path))
    return resolved.on_task(items.parent.name) if items else resolved
