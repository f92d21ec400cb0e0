"""A dispatcher goes on from the counts that a release saved."""

from pathlib import Path

import pandas as pd

import l2d_jax

RELEASE = Path(__file__).parent / "f89e09e"


def test_stored_counts_resume_and_give_the_stored_rows():
    dispatcher = l2d_jax.Dispatcher(
        RELEASE / "models/with_times/model",
        budget=0.2,
        rota=RELEASE / "data/rota.csv",
        resume=RELEASE / "dispatcher/counts.json",
    )
    assert dispatcher.counts == {"cases": 60, "deferred": 12, "loads": {"b": 4, "007": 8}}
    cases = pd.read_csv(RELEASE / "data/probabilities.csv", index_col="case", dtype={"case": str})[60:]
    rows = pd.DataFrame([dispatcher(probabilities, case=case) for case, probabilities in cases.iterrows()])
    stored = pd.read_csv(RELEASE / "dispatcher/rows.csv", dtype={"case": "str", "expert": "str"})
    pd.testing.assert_frame_equal(rows[list(stored)], stored, rtol=0, atol=1e-4)
    assert dispatcher.counts["loads"]["007"] == 12, "a capacity must run out on the way"
