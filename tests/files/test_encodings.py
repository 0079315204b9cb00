import json
import subprocess
import sys
import warnings

import pytest

from kappaloop.cli.output import plain_warnings
from kappaloop.files.documents import read_yaml
from kappaloop.files.text import read_text
from tests.support.records import write

MIXED = "a,b,name\n1,1,Ann\n0,0,José\n".encode() + "1,0,Zoë\n".encode("windows-1252")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (MIXED, "Windows-1252. Line 3 then reads '0,0,JosÃ©'"),
        ("name\r\nZoë\r\n".encode("windows-1252"), "Windows-1252. Line 2 then reads 'Zoë'"),
        ("name\n田中\n".encode("shift_jis"), "Windows-1252. Line 2 then reads '“c’†'"),  # noqa: RUF001
        ("name\n田中、山田です。\n".encode("shift_jis"), "Line 2 then reads"),  # Not even valid Windows-1252.
        (b"x" * 5000 + b"\xe9" + b"y" * 5000, "reads 'x{60}éy{59}'"),
    ],
)
def test_a_file_that_is_not_unicode_gets_a_warning_with_a_line(content, said):
    with pytest.warns(UserWarning, match=f"labels.csv is not valid UTF-8, and was read as .*{said}") as caught:
        read_text(write("labels.csv", content))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_gets_no_warning(encoding):
    with warnings.catch_warnings(action="error"):
        assert read_text(write("names.txt", "Zoë".encode(encoding))) == "Zoë"


def test_the_command_line_warns_on_standard_error():
    command = f"-m kappaloop agreement {write('t.csv', MIXED)} --rater a --rater b --json"
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, encoding="utf-8", check=True)
    assert json.loads(done.stdout)
    assert "read as Windows-1252. Line 3" in done.stderr


def test_a_file_that_is_read_twice_gets_one_plain_warning(capsys):
    path = write("kappaloop.yaml", "name: Zoë".encode("windows-1252"))
    with plain_warnings():
        assert read_yaml(path) == read_yaml(path) == {"name": "Zoë"}
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("kappaloop.yaml is not valid UTF-8")
