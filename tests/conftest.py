import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

# A shell's background job ignores Ctrl-C, and so would the commands that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs (`data/`) and wire samples (`wire/`) beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the real logs are not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def command():
    """The path of the installed `yieldstream`."""
    return str(Path(sys.executable).with_name("yieldstream"))


@pytest.fixture(scope="session")
def run(command):
    """Runs the command line as a user would. No run may end in a traceback."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [command, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    """Chromium under Playwright, with its own background traffic off."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        launched = playwright.chromium.launch(executable_path=path, args=quiet)
        yield launched
        launched.close()
