"""The two models behind the edits: a masked model that proposes, and an entailment model that judges."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer

from senselens.errors import UserError
from senselens.models.kernels import NO_HUB_KERNELS, fast_kernels, without_hub_kernels
from senselens.models.overrides import overridden

from .context import GAP, Verdict

LEAST_PROBABILITY = 1e-5
NEIGHBOURS = 12
WORD_STARTS = ("Ġ", "▁")  # byte-level BPE, SentencePiece


def load(folder: Path, auto_class: Any, role: str) -> tuple[Any, Any]:
    """Return the tokenizer and the model in a folder. `role` names the kind of model in an error."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        with overridden([without_hub_kernels(str(folder))]):
            model, report = auto_class.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **NO_HUB_KERNELS
            )
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} does not load as {role}: {str(error).splitlines()[0]}") from None
    if report["missing_keys"]:  # transformers would fill them with random numbers
        raise UserError(f"{folder} has no weights for {min(report['missing_keys'])}. Choose {role}.")
    return tokenizer, model.eval()


class NearPositions:
    """A faster stand-in for the step in which a DeBERTa layer adds its relative positions to the attention.

    transformers projects all 512 positions on every call, and compares every token with each of them. A short
    text uses only a few dozen. So they are projected once, and each call gets only those that it uses.
    """

    def __init__(self, attention: Any) -> None:
        self.attention, self.position_bias = attention, attention.disentangled_attention_bias
        self.projected: dict[torch.nn.Module, Tensor] = {}  # [1, position, width], by the layer that made it

    def __call__(self, queries: Tensor, keys: Tensor, distances: Tensor, table: Tensor, scale: int) -> Tensor:
        attention, middle = self.attention, self.attention.pos_ebd_size  # the row of distance 0
        if not self.projected:
            layers = attention.query_proj, attention.key_proj
            self.projected = {layer: layer(table[None, : 2 * middle]) for layer in layers}
        reach = min(middle, int(distances.abs().max()) + 1)
        near = slice(middle - reach, middle + reach)
        lookups = [
            (layer, "forward", lambda _, rows=rows: rows[:, near]) for layer, rows in self.projected.items()
        ]
        with overridden([(attention, "pos_ebd_size", reach), *lookups]):
            return self.position_bias(queries, keys, distances, table[near], scale)


def use_near_positions(model: Any) -> None:
    """Give each DeBERTa layer a `NearPositions`. Any other model stays as it is."""
    for module in model.modules():
        if getattr(module, "share_att_key", False) and hasattr(module, "pos_ebd_size"):
            module.disentangled_attention_bias = NearPositions(module)


class EntailmentModel:
    """The judge, which says whether one text follows from another."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer, self.model = load(folder, AutoModelForSequenceClassification, "an entailment model")
        labels = {name.lower(): int(index) for index, name in self.model.config.id2label.items()}
        if not set(Verdict._fields) <= set(labels):
            raise UserError(
                f"The judge in {folder} has the labels {', '.join(labels)}. "
                "Choose a model with the labels entailment and contradiction."
            )
        use_near_positions(self.model)
        self.columns = [labels[name] for name in Verdict._fields]

    @torch.inference_mode()
    def relate(self, claims: Sequence[tuple[str, str]]) -> list[Verdict]:
        """Return how likely each hypothesis is to follow from its premise, and to contradict it."""
        premises, hypotheses = map(list, zip(*claims, strict=True))
        batch = self.tokenizer(premises, hypotheses, padding=True, return_tensors="pt")
        with overridden(fast_kernels(self.model)):
            logits = self.model(**batch).logits
        return [Verdict(*row) for row in logits.softmax(-1)[:, self.columns].tolist()]


class MaskedModel:
    """The proposer, which says what words fit a gap."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer, self.model = load(folder, AutoModelForMaskedLM, "a masked language model")
        vocabulary = self.tokenizer.get_vocab()
        marked = any(start + "the" in vocabulary for start in WORD_STARTS)
        words = {
            token[1:] if marked else token: index
            for token, index in sorted(vocabulary.items(), key=lambda entry: entry[1])
            if not marked or token.startswith(WORD_STARTS)
        }
        self.words = [word for word in words if word.isascii() and word.isalpha()]
        self.ids = torch.tensor([words[word] for word in self.words])
        self.lower = [word for word in self.words if word.islower()]
        self.lower_ids = torch.tensor([words[word] for word in self.lower])
        self.places = {word: place for place, word in enumerate(self.lower)}

    @torch.inference_mode()
    def fill(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """Return, for each text with one GAP, the whole words that fit there, with their probabilities."""
        mask = self.tokenizer.mask_token  # an item may quote it, or GAP
        masked = [text.replace(mask, "mask").replace(GAP, mask, 1) for text in texts]
        batch = self.tokenizer(masked, padding=True, return_tensors="pt")
        gaps = batch["input_ids"] == self.tokenizer.mask_token_id
        # Only the gaps are projected onto the vocabulary: [texts, tokens, width] -> [texts, width].
        only_gaps = self.model.get_output_embeddings().register_forward_pre_hook(
            lambda _, inputs: inputs[0][gaps]
        )
        with only_gaps, overridden(fast_kernels(self.model)):
            probabilities = self.model(**batch).logits.softmax(-1)[:, self.ids]
        fillings = []
        for row in probabilities:
            likely = (row >= LEAST_PROBABILITY).nonzero()[:, 0]
            fillings.append(
                {self.words[i]: p for i, p in zip(likely.tolist(), row[likely].tolist(), strict=True)}
            )
        return fillings

    @cached_property
    def directions(self) -> torch.Tensor:
        """[word, width]: each lower-case word's embedding, centred and of length 1."""
        vectors = self.model.get_input_embeddings().weight.detach()[self.lower_ids]
        return torch.nn.functional.normalize(vectors - vectors.mean(0), dim=1)

    def neighbours(self, words: Sequence[str]) -> list[dict[str, float]]:
        """Return, for each word, the words nearest to it out of context, with their cosine similarities."""
        known = [word for word in words if word in self.places]
        similarities = self.directions[[self.places[word] for word in known]] @ self.directions.T
        cosines, places = similarities.topk(min(NEIGHBOURS + 1, len(self.lower)))
        near = {
            word: {self.lower[place]: cosine for place, cosine in zip(row[1:], values[1:], strict=True)}
            for word, row, values in zip(known, places.tolist(), cosines.tolist(), strict=True)
        }
        return [near.get(word, {}) for word in words]
