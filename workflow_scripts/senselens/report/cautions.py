"""The marks beside a figure that may mislead or that is unlike a published one, and the reasons for them."""

from collections.abc import Iterable

from senselens.grouping import group_by
from senselens.report.cells import Number, estimate_cell
from senselens.report.table import UNLIKE
from senselens.report.wording import listed
from senselens.statistics.metrics import CENTRED
from senselens.verdicts.headlines import Headline

CAUTION = "† marks a figure that may mislead."
MOST_CAUTIONS = 6  # below a table


def caution_sentences(headlines: Iterable[Headline], most: int = MOST_CAUTIONS) -> list[str]:
    """Return why each figure with a † may mislead. After the first few, the others are only named."""

    def name_of(headline: Headline) -> str:
        task = headline.scope.task
        return f"{headline.subject.label(task, headline.scope.shots or 0)} on {task}"

    with_caution = (headline for headline in headlines if headline.caution and not headline.scope.is_mean)
    groups = list(group_by(with_caution, lambda headline: headline.caution).values())
    sentences = [f"† {listed(map(name_of, alike))}: {alike[0].caution}." for alike in groups[:most]]
    if others := listed(name_of(headline) for alike in groups[most:] for headline in alike):
        sentences.append(f"† The file summary.csv has further cautions, for {others}.")
    return sentences


def marks(headline: Headline, with_caution: bool = False) -> str:
    """Return what follows a figure that has a caution, or that cannot be set beside a published one."""
    return ("†" if with_caution and headline.caution else "") + (UNLIKE if headline.departures else "")


def overall_cell(headline: Headline) -> Number:
    """Return a figure with its marks, for a column that does not name its metric."""
    centred = " (centred)" if headline.metric == CENTRED else ""
    return estimate_cell(
        headline.estimate,
        headline.is_in_units,
        centred + marks(headline, with_caution=headline.scope.kind != "suite"),
    )
