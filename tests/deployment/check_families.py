"""A tiny model of every causal and multimodal family that transformers has: `make test-families`.

Each is saved, loaded by senselens, and taken through choices, held-out text and writing, against plain
forward passes and `generate`. It must be right, or refused with a UserError. One that is right must also give
gradients for fine-tuning. The check needs no download.
"""

import re
from collections import defaultdict

import pytest
import transformers

from family_checks import check_family, check_gradients
from senselens.errors import UserError
from tiny_families import CAUSAL, MULTIMODAL, save_family

FAMILIES = sorted({*CAUSAL, *MULTIMODAL})
# These need an image, sound or another model. If any other fails on text, its tiny config is at fault.
NEEDS_MORE_THAN_TEXT = re.compile(
    r"blip|kosmos|musicgen|_assistant$|^(idefics|pi05?|kyutai.*|voxtral_realtime|qwen.*_omni(_moe)?)$"
)


@pytest.fixture(scope="module")
def outcomes():
    """The families with each outcome, which are printed at the end."""
    families = defaultdict(list)
    yield families
    print(f"\ntransformers {transformers.__version__}")
    for (kind, outcome), names in sorted(families.items()):
        print(f"{kind}, {outcome}: {len(names)}\n    {', '.join(names)}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_right_or_refused(family, outcomes, tmp_path):
    kind = "Causal" if family in CAUSAL else "Multimodal"
    try:
        folder = save_family(tmp_path / family, family)
    except Exception as error:
        outcomes[kind, "not built"].append(family)
        pytest.skip(f"No tiny {family} could be built, so it is not checked: {error!r}")
    try:
        route = check_family(folder, family)
    except UserError as error:
        assert "forward pass fails" not in str(error) or NEEDS_MORE_THAN_TEXT.search(family)
        outcomes[kind, "refused"].append(family)
        print(f"\n{family}: {error}")
        return
    outcomes[kind, f"right, {route}"].append(family)
    try:
        check_gradients(folder)
    except UserError as error:
        outcomes[kind, "right, but fine-tuning is refused"].append(family)
        print(f"\n{family}: {error}")
