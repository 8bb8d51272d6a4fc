"""Warm processes, which import the large libraries once and then fork for each job of a local run.

Importing torch and transformers takes longer than most jobs do. So a job's command hands its arguments and
its output streams to a warm process, and waits for the result. There is one warm process for the jobs that
run a model, and one without torch for the others. Their sockets lie in a folder that only this user can
open, and they end when Snakemake does.
"""

import atexit
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

FOLDER_VARIABLE = "SENSELENS_WARM_FOLDER"
OFF_VARIABLE = "SENSELENS_COLD_START"
KILLED = "The job's process was killed. If memory ran out, run fewer jobs at once, as with --cores 1."


def start(launcher: list[str], steps: Mapping[str, Iterable[str]]) -> None:
    """Start a warm process for each kind of job in `steps`, and tell this process's jobs where they are."""
    if sys.platform != "linux" or os.environ.get(OFF_VARIABLE):  # elsewhere, forking is not safe
        return
    folder = tempfile.mkdtemp(prefix="senselens-")
    servers = []
    for kind, names in steps.items():
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                listener.bind(f"{folder}/{kind}")
            except OSError:  # such as a path that is too long for a socket; the jobs then start by themselves
                continue
            listener.listen(socket.SOMAXCONN)
            command = [*launcher, f"--serve={listener.fileno()}", *(["--model"] if kind == "model" else [])]
            command += names
            servers.append(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]))
    os.environ[FOLDER_VARIABLE] = folder

    @atexit.register
    def stop() -> None:
        for server in servers:
            server.kill()
            server.wait()
        shutil.rmtree(folder, ignore_errors=True)


def hand_over(kind: str, arguments: list[str]) -> int | None:
    """Let a warm process run a job, and return its exit status. Return None if there is no such process."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(f"{os.environ[FOLDER_VARIABLE]}/{kind}")
        except (KeyError, OSError):
            return None
        job = {"arguments": arguments, "folder": str(Path.cwd()), "environment": dict(os.environ)}
        try:
            socket.send_fds(connection, [b"\n"], [sys.stdout.fileno(), sys.stderr.fileno()])
            connection.sendall(json.dumps(job).encode() + b"\n")
            return connection.recv(1)[0]
        except (OSError, IndexError):
            sys.exit(f"senselens: {KILLED}")


def serve(descriptor: int, preload: Callable[[], None], run: Callable[[list[str]], None]) -> None:
    """Fork for each job, until Snakemake's end closes this process's standard input."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with socket.socket(fileno=descriptor) as listener:
        preload()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the finished jobs
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as connection:
                if os.fork() == 0:
                    listener.close()
                    run_job(connection, run)
        shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)


def become_job(connection: socket.socket) -> Any:
    """Take over the command's output streams, folder and environment, and return its arguments."""
    for descriptor, stream in zip(socket.recv_fds(connection, 1, 2)[1], (1, 2), strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    job = json.loads(connection.makefile("rb").readline())
    os.chdir(job["folder"])
    os.environ.update(job["environment"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def end_with_the_command() -> None:
        connection.recv(1)
        os._exit(1)

    threading.Thread(target=end_with_the_command, daemon=True).start()
    return job["arguments"]


def run_job(connection: socket.socket, run: Callable[[list[str]], None]) -> NoReturn:
    """Run one job in a forked process, send its exit status to its command, and end the process."""
    status = 1
    try:
        run(become_job(connection))
        status = 0
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        else:
            status = stop.code or 0
    except Exception:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send(bytes([status]))
        finally:
            os._exit(status)
