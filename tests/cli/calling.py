"""Calling the command, without the seconds that a new interpreter spends on imports."""

import multiprocessing
import os
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from eofkit._cli.main import main


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), prog_name="eofkit", catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "unexpectedly" not in result.output
    return result


@contextmanager
def started(line):
    """The command in a process of its own, which can be killed. Its standard error goes to a file."""
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["eofkit._cli.batch.runner"])
    process = context.Process(target=_main, args=(line,))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def finished(process):
    """Its exit status and standard error."""
    process.join(120)
    return process.exitcode, Path("stderr.txt").read_text()


def _main(line):
    with Path("stderr.txt").open("w") as errors:
        os.dup2(errors.fileno(), 2)
    main(shlex.split(line), prog_name="eofkit")
