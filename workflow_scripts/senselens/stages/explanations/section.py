"""The report's links to the pages that explain an answer."""

from markupsafe import Markup

from senselens.report.results import Results
from senselens.report.section import Section
from senselens.report.wording import counted


def build_section(results: Results) -> Section:
    """Return the section, which is a list of links to the pages."""
    links = [
        Markup('<li><a href="{}">{}</a></li>').format(
            address, f"{folder.task}, row {row}: {results.label(folder.task, folder.model)}"
        )
        for folder, row, address in results.explanations
    ]
    html = Markup('<ul class="explanations">{}</ul>').format(Markup().join(links)) if links else None
    remark = f"The folder results/explanations has {counted(len(links), 'page')}." if links else ""
    return Section("Explanations", html=html, remark=remark)
