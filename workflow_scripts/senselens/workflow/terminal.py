"""What the planner says to the user."""

from snakemake.logging import logger


def tell(text: str, is_last: bool = False) -> None:
    """Show a text on the terminal, under `senselens run` and under plain Snakemake alike.

    With `is_last`, the progress bar is removed first.
    """
    logger.warning(text, extra={"for_user": True, "is_last": is_last})
