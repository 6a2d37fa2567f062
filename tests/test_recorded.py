"""Each notebook, on seeded models, gives the scores, checks and findings that are on record."""

import io

import pandas as pd
import pytest
from recorded import FOLDER, RUNS, as_text, outputs


@pytest.mark.parametrize("number", RUNS)
def test_nothing_has_moved(number, tmp_path):
    for name, table in outputs(number, tmp_path).items():
        now = pd.read_csv(io.StringIO(as_text(table)))
        recorded = pd.read_csv(FOLDER / f"{number}_{name}.csv")
        pd.testing.assert_frame_equal(now, recorded, rtol=1e-4, atol=1e-5, obj=name)
