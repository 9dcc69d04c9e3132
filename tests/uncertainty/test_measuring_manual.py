"""The examples of docs/measuring.md."""

import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "measuring.md"


def test_the_cell_and_the_star_are_measured_to_within_their_error_bars():
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL):
        exec(snippet, names)
    light = names["cell"][names["inside"]].sum()
    for found, std, truth in (
        (names["light"], names["std"], light),
        (names["flux"], names["flux_std"], 20_000),
    ):
        assert found == pytest.approx(truth, abs=3 * std)
        assert 0.6 < std / truth**0.5 < 4  # near the limit that the photons set
