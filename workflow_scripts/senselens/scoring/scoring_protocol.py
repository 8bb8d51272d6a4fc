"""The scoring protocol: a number that states how senselens turns a model and its items into a scores file.

It decides which scores are stale, which cached scores are used, and which scores may be compared. It has
nothing to do with the published protocols of lm-eval, CORE and OLMES.

If your change makes any scores file come out otherwise, raise the protocol by adding a line to CHANGES.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from senselens.items import Item

Record = Mapping[str, Any]  # the provenance of a scores file, or its part `model`
SCORING_LIBRARIES = ("torch", "transformers")
# The causal families whose scores protocol 3 may have got wrong, by the beginning of their `model_type`.
MISREAD_FAMILIES = (
    *("diffllama", "roberta", "xlm", "camembert", "data2vec-text", "xmod"),
    # These have sparse attention.
    *("axk2", "deepseek_v32", "deepseek_v4", "doge", "dots3_note", "glm5_next", "glm_moe_dsa", "hy_v4"),
    *("kolibri1_1", "minimax_m3_vl", "mistral_large4", "qwen4"),
)


class Revision(NamedTuple):
    """One change in how scores are made."""

    protocol: int  # the first that has it
    what: str
    may_touch: Callable[[Item, Record], bool]  # whether it may change a model's scores on an item


def is_misread_family(model: Record) -> bool:
    family = model.get("architecture", "")  # a served model has none
    return family.startswith(MISREAD_FAMILIES) and model["score"] != "pseudo-log-likelihood"


def may_have_seen_ahead(model: Record) -> bool:
    """Return whether an older torch may have let tokens see later ones. The prefix tree has its own mask."""
    is_half_on_apple = "MPS" in model.get("device", "") and model.get("dtype") != "float32"
    return is_half_on_apple and model.get("path") != "prefix tree"


# Protocols 2 and 3 are those of releases 2 and 3. CHANGELOG.md has the details.
CHANGES = (
    Revision(
        3, "Tokenizers with dropout and `rope_scaling`, which no record shows", lambda item, model: True
    ),
    Revision(
        4, "A chat's answer ends with its turn", lambda item, model: bool(item.writing and model["chat"])
    ),
    Revision(4, "An open answer may follow a line break", lambda item, model: item.matching == "open"),
    Revision(4, "A special token in a document is read as text", lambda item, model: item.kind == "text"),
    Revision(4, "Of tokens that tie, only the first is greedy", lambda item, model: item.kind == "greedy"),
    Revision(4, "Every family follows its own forward pass", lambda item, model: is_misread_family(model)),
    Revision(4, "On Apple's GPU, no token sees later ones", lambda item, model: may_have_seen_ahead(model)),
)
SCORING_PROTOCOL = CHANGES[-1].protocol


class Check(NamedTuple):
    """One checkpoint was scored twice on the same items, by two versions of the scorer."""

    earlier: str  # as `scorer_version` gives it
    later: str
    agree: bool


def recorded_protocol(record: Record) -> int:
    """Return the protocol that made a scores file. Releases 2 and 3 recorded a `method` in its place."""
    return record.get("scoring_protocol", 2 if record.get("method") == "release 2" else 3)


def scorer_version(record: Record) -> str:
    """Return what made a scores file, as in "4 with torch 2.13.0 and transformers 5.27.1"."""
    versions = record.get("libraries", {})
    libraries = " and ".join(f"{name} {versions.get(name, 'unknown')}" for name in SCORING_LIBRARIES)
    loader_code = record.get("model", {}).get("loader_code")
    return f"{recorded_protocol(record)} with {libraries}" + (
        f" and loader {loader_code}" if loader_code else ""
    )


def newest_equal_protocol(record: Record, items: Sequence[Item]) -> int:
    """Return the newest protocol that, as CHANGES states, would have given the recorded scores too."""
    protocol = recorded_protocol(record)
    for change in CHANGES:
        if change.protocol > protocol and any(change.may_touch(item, record["model"]) for item in items):
            return change.protocol - 1
    return max(protocol, SCORING_PROTOCOL)


def group_agreeing(versions: Collection[str], checks: Collection[Check]) -> dict[str, frozenset[str]]:
    """Return each version's group, whose versions gave the same scores. Two that ever differed stay apart."""
    checked = [version for check in checks for version in (check.earlier, check.later)]
    groups = {version: frozenset([version]) for version in (*versions, *checked)}
    differing = [{check.earlier, check.later} for check in checks if not check.agree]
    for earlier, later, agree in sorted(checks, reverse=True):  # the newest protocols are joined first
        joined = groups[earlier] | groups[later]
        if agree and not any(pair <= joined for pair in differing):
            groups |= dict.fromkeys(joined, joined)
    return groups


def protocols_of(records: Sequence[Record]) -> list[str]:
    """Return the protocol that each scores file counts as. Scores are comparable if these texts are equal.

    `records` are the provenances of one training run, or of one model, on one task with one number of shots.
    The scores of a deleted checkpoint count as today's if no stated change touches them, or if their version
    gave another checkpoint the same scores as today's. If it gave one other scores, they never count as
    today's. Where the number would not show that, their text is their whole `scorer_version`.
    """
    versions = [scorer_version(record) for record in records]
    checks = {Check(*check) for record in records for check in record.get("version_checks", ())}
    groups = group_agreeing(versions, checks)

    stated: dict[str, int] = {}  # by version: the newest protocol that holds for all its files
    for version, record in zip(versions, records, strict=True):
        protocol: int = record.get("newest_equal_protocol", recorded_protocol(record))
        stated[version] = min(protocol, stated.get(version, protocol))
    protocols = {group: max(stated.get(version, 0) for version in group) for group in groups.values()}

    texts = {group: str(protocol) for group, protocol in protocols.items()}
    in_use = {groups[scorer_version(record)] for record in records if not record.get("is_deleted")}
    # Two versions with one number may have given different scores, as after a new transformers. The one that
    # is no longer in use then goes by the name of its newest version, so that its text differs.
    disagreeing = [(groups[check.earlier], groups[check.later]) for check in checks if not check.agree]
    for earlier, later in disagreeing:
        if protocols[earlier] >= protocols[later]:
            outdated = later if earlier in in_use else earlier  # a user may go back to an earlier library
            texts[outdated] = max(outdated)
    return [texts[groups[version]] for version in versions]
