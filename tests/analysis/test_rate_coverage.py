"""On curves with known laws, the law is found and the 95% interval holds the true exponent.

`python -m bench calibration` measures the same on real runs.
"""

import numpy as np
import pytest

from tests.support.synthetic_curves import NOISES, SHAPES, trial_shares


@pytest.mark.parametrize("noise", NOISES)
def test_intervals_cover_the_true_exponent(noise):
    found, wrong, coverage, margin, error = np.mean([trial_shares(shape, noise, 40) for shape in SHAPES], 0)
    assert wrong == 0
    assert found >= 0.9
    # With a true coverage of 95%, chance takes 200 trials under 90% once in 900.
    assert coverage >= 0.9
    assert margin < 3 * error, "a wide interval covers anything"
