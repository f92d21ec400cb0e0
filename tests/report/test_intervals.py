import numpy as np
import pytest

from l2d_jax.report.intervals import Sample

COUNT = 600
CASES = np.arange(COUNT)


def test_with_every_label_it_is_the_plain_mean_and_about_the_textbook_interval():
    values = (CASES < 180).astype(float)
    found = Sample(CASES, np.ones(COUNT)).mean(values, 1 - values)
    half = 1.96 * np.sqrt(0.3 * 0.7 / COUNT)
    assert found == pytest.approx({"value": 0.3, "low": 0.3 - half, "high": 0.3 + half}, abs=0.001)


def test_a_few_labels_that_agree_prove_nothing_but_what_needs_no_label_is_exact():
    sample, zeros = Sample(CASES, 1.0 * (CASES < 10)), np.zeros(COUNT)
    assert sample.mean(zeros)["high"] > 0.25  # by the rule of three it is 0.26
    fees = sample.mean(zeros, known=-0.02, is_open=zeros > 0)
    assert fees == pytest.approx(dict.fromkeys(("value", "low", "high"), -0.02))


@pytest.mark.parametrize("labels", [8, 30, 120])
@pytest.mark.parametrize("size", [1, 4])
def test_it_covers_the_truth_whether_the_guesses_are_good_or_misleading(labels, size):
    """Two policies differ on a fifth of the groups, and ours is then right in 7 of 10 and wrong in 2."""
    random, groups, widths = np.random.default_rng(labels), CASES // size, {}
    sample = Sample(groups, 1.0 * (groups < labels))
    for honesty in 0.0, 0.9:
        found = []
        for _ in range(300):
            is_open = (random.random(COUNT) < 0.2)[groups]
            values = is_open * random.choice([1.0, -1.0, 0.0], COUNT, p=[0.7, 0.2, 0.1])[groups]
            guesses = np.where((random.random(COUNT) < honesty)[groups], values, -0.9)
            estimate = sample.mean(values * (sample.weights > 0), guesses, ends=(-1, 1), is_open=is_open)
            found.append([estimate["low"], estimate["high"]])
        low, high = np.transpose(found)
        assert (low > 0.1).mean() <= 0.05 and (high < 0.1).mean() <= 0.05
        widths[honesty] = (high - low).mean()
    assert labels < 30 or widths[0.9] < widths[0.0]
