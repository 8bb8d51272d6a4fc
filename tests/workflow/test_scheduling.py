"""What senselens changes in Snakemake's scheduler."""

from types import SimpleNamespace

from senselens.workflow.scheduling import keep_one_timer


def test_many_rounds_of_scheduling_leave_one_timer(monkeypatch):
    running = set()

    class Timer:
        def __init__(self, *_):
            self.start, self.cancel = (lambda: running.add(self)), (lambda: running.discard(self))

    monkeypatch.setattr("threading.Timer", Timer)
    scheduler = SimpleNamespace(_open_jobs=SimpleNamespace(release=None))
    keep_one_timer(scheduler)
    for _ in range(100):
        scheduler._schedule_reevalutation(1)
    assert len(running) == 1
