"""The step that adds up how much of the training text was scanned."""

from senselens.errors import UserError, warn
from senselens.files import read_provenance, write_json, write_provenance
from senselens.files.roles import Input, Output


def count_scanned(out: Output, leaks: list[Input], left_out: list[str]) -> None:
    """Write the numbers of files, documents and words. --left-out has sentences on files that were not read.

    A corpus without any text is refused, so that it cannot pass for one without leaks.
    """
    scans = [read_provenance(path) for path in leaks]
    with_text = [scan for scan in scans if scan["documents"]]
    if not with_text:
        raise UserError(
            f"audit.corpus has no text, so no leak could be found. {scans[0]['warnings'][0]} "
            "Name files that hold the training text."
        )
    for text in left_out:
        warn(f"audit.corpus: {text}")
    counts = {
        "files": len(with_text),
        "documents": sum(scan["documents"] for scan in with_text),
        "words": sum(scan["words"] for scan in with_text),
        "files_read_in_part": sum(not scan["is_whole"] for scan in with_text),
        "empty_files": len(scans) - len(with_text),
    }
    write_provenance(out, scanned=counts, warnings=left_out)
    write_json(out, counts)
