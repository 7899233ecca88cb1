import subprocess
import sys
from pathlib import Path


def test_random_input_does_not_crash_the_app():
    """The fuzzer runs in a subprocess, because its sandbox cannot be removed."""
    command = [sys.executable, "-m", "tests.safety.random_keys", "--steps", "150"]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    for page in ("Picks", "Rate", "People", "Friends", "Compare", "Evaluate", "Data"):
        assert f"{page}Page" in result.stdout
