"""Links from a head that the report names, such as "head 6.1", to that head in the attention viewer."""

from collections.abc import Iterable
from urllib.parse import urlencode

from markupsafe import Markup

from senselens.files import provenance_if_any
from senselens.files.paths import VIEWER
from senselens.report.results import Results


class LinkedText(str):
    """A cell's text, or its note, which the page shows with links. Every export gets the plain text."""

    html: Markup

    def __new__(cls, text: str, html: Markup) -> "LinkedText":
        linked = super().__new__(cls, text)
        linked.html = html
        return linked

    def __html__(self) -> Markup:
        return self.html

    def strip(self, characters: str | None = None, /) -> "LinkedText":
        """Return the text without its outer spaces. It keeps its links, as the page trims each note."""
        return LinkedText(super().strip(characters), self.html.strip(characters))


class HeadLinks:
    """The links to one model's heads. A head is written as layer.head, such as "6.1".

    There are none if the study has no viewer, or if the viewer has no maps of this model.
    """

    def __init__(self, results: Results, model: str, task: str = "") -> None:
        """The viewer opens on `task` if it has the model's maps for that task, and else on another."""
        self.view: dict[str, str] = {}
        for viewer in results.find(VIEWER):
            self.page = viewer.path.name
            if tasks := provenance_if_any(viewer.path).get("shown_tasks", {}).get(model):
                self.view = {"task": task if task in tasks else tasks[0], "model": model}

    def address(self, head: str) -> str:
        """Return the viewer's address for a head, or "" if the viewer cannot show it."""
        layer, number = head.split(".")
        return f"{self.page}#{urlencode(self.view | {'layer': layer, 'head': number})}" if self.view else ""

    def for_finding(self, heads: Iterable[str]) -> tuple[tuple[str, str], ...]:
        """Return the text and the address of a link for each head."""
        return tuple((f"See head {head}.", self.address(head)) for head in heads if self.view)

    def for_cell(self, heads: Iterable[str], each: str = "{}", around: str = "{}") -> str:
        """Return the heads between commas, each written as `each` and linked, and all inside `around`."""
        names = {head: each.format(head) for head in heads}
        text = around.format(", ".join(names.values()))
        if not self.view:
            return text
        links = (Markup('<a href="{}">{}</a>').format(self.address(head), names[head]) for head in names)
        return LinkedText(text, Markup.escape(around).format(Markup(", ").join(links)))
