"""On curves with known laws, the law is found and the 95% interval holds the true exponent."""

import pytest
from synthetic_curves import SHAPES, trial_shares


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("noise", "trials"), [("3% noise", 40), ("30% noise", 40), ("8 starts", 40), ("4 seeds", 20)]
)
def test_intervals_cover_the_true_exponent(shape, noise, trials):
    found, wrong, coverage, margin, error = trial_shares(shape, noise, trials)
    assert wrong == 0
    assert found >= 0.8
    # With true coverage of 95%, chance takes 20 trials under 80% once in 400.
    assert coverage >= 0.8
    assert margin < 3 * error, "a wide interval covers anything"
