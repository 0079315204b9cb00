import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.records import write


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize(("kilobytes", "has_charts"), [(8_000_000, False), (4_000_000_000, True)])
def test_a_limit_on_virtual_memory_costs_at_most_the_charts(kilobytes, has_charts):
    write("scores.csv", "score,label\n" + "0.9,1\n0.2,0\n0.6,1\n0.7,0\n" * 10)
    report = "-m kappaloop report --table scores.csv --score score --human label --pass-at 1"
    command = ["sh", "-c", f'ulimit -v {kilobytes} && exec "$0" {report}', sys.executable]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    page = Path("report.html").read_text(encoding="utf-8")
    assert ("<svg" in page, "No chart: " not in page, "no charts" not in said) == (has_charts,) * 3
