"""A quick share of the mutations in support/fuzzing.py."""

import subprocess
import sys

import fuzzing
import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize(("parser", "count"), [("r", 200), ("idat", 1000), ("text", 200)])
def test_a_damaged_file_is_read_or_refused(parser, count):
    command = [sys.executable, fuzzing.__file__, parser, "0", str(count)]
    *failures, summary = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    read, refused, _ = map(int, summary.split())
    assert not failures
    assert min(read, refused) > count / 20
