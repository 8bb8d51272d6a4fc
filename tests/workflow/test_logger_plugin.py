"""The progress bar of `senselens run`, given made-up log records."""

import logging
from types import SimpleNamespace

from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_senselens import LogHandler


def test_a_failed_job_is_not_done_until_another_attempt_succeeds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handler = LogHandler(SimpleNamespace(dryrun=False), None)
    handler.is_ended.set()  # so that only this test draws the bar

    def send(event=None, **fields):
        handler.emit(logging.makeLogRecord({"event": event, "levelno": logging.INFO, **fields}))
        handler.draw()
        return f"{100 * handler.bar.n / handler.bar.total:.0f}%, {handler.bar.desc}"

    def start(job_id, output):
        return send(LogEvent.JOB_INFO, jobid=job_id, output=[output], log=[f"{output}.log"])

    send(expected_seconds={"a": 30, "b": 10})
    start(1, "a")
    assert send(LogEvent.JOB_FINISHED, job_id=1) == "75%, 1 of 2 jobs"
    start(2, "b")
    (tmp_path / "b.log.progress").write_text("1.0")
    assert send() == "99%, 1 of 2 jobs"
    assert send(LogEvent.JOB_ERROR, jobid=2) == "75%, 1 of 2 jobs, 1 failed"
    assert start(2, "b") == "75%, 1 of 2 jobs, now b"
    assert send(LogEvent.JOB_FINISHED, job_id=2) == "100%, 2 of 2 jobs"
