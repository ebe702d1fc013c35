"""Runs the last release from this repository's history, for comparisons in one run."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

VERSION, COMMIT = "0.2.0", "4e7ba64"
ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def released_command():
    """Gives a function that runs `yieldstream ARGUMENTS`, or a Python `script`, in that release."""
    parts = "stream", "offline", "firmware_sim", "tools"
    archive = subprocess.check_output(["git", "archive", COMMIT, *parts], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(Path(folder, "yieldstream"), filter="data")
        Path(folder, "yieldstream", "__init__.py").touch()

        def run(*arguments, script="from yieldstream.tools.cli import main; main()"):
            start = [sys.executable, "-P", "-c", script]
            environment = os.environ | {"PYTHONPATH": folder}
            subprocess.run(
                [*start, *map(str, arguments)], env=environment, check=True, capture_output=True
            )

        yield run
