"""What models and data sets share when they are read from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def hub_retries() -> Iterator[None]:
    """Send a request again if it meets a rate limit or a server's error, inside the block.

    huggingface_hub does that for downloads, but not when it asks what a repository holds. There it fails, or
    goes on with an old copy. With no network there is no retry, so that the message comes at once.
    """
    from huggingface_hub.utils import get_session, http_backoff

    session = vars(get_session())
    session["get"] = partial(http_backoff, "GET", retry_on_exceptions=())
    session["post"] = partial(http_backoff, "POST", retry_on_exceptions=())
    try:
        yield
    finally:
        session.pop("get", None)
        session.pop("post", None)
