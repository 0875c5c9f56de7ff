"""Each note's advice is followed, and has the effect that it promises."""

import math
import re

import numpy as np
import pytest

import fastneuron as fn

EXACT = {"data.mode": "population"}


def note_on(run, words):
    """The run's note that has these words. There must be exactly one."""
    (note,) = [note for note in fn.fit_rate(run).causes if words in note]
    return note


def test_a_smaller_step_stops_a_divergence(results):
    keys = EXACT | {"student.kind": "real", "descent.steps": 200}
    assert note_on(results(keys | {"descent.step_size": 6}), "smaller descent.step_size").startswith(
        "8 starts"
    )
    assert fn.fit_rate(results(keys | {"descent.step_size": 1})).fates["converged"] == 8


def test_to_fit_too_few_samples_is_not_to_converge(results):
    keys = {
        "student.activation": "linear",
        "teacher.activation": "linear",
        "data.dim": 16,
        "data.samples": 16,
    }
    run = results(keys | {"student.kind": "real", "student.init_scale": 1e-3})
    assert (run.population_loss[:, -1] > 0.2 * run.loss_of_silence).all()
    assert set(fn.start_fates(run)) == {"stalled"} and note_on(run, "more samples lower it")


def test_samples_follow_a_start_that_the_series_cannot(results):
    keys = {"student.activation": "tanh", "teacher.activation": "tanh", "student.weights": [30, 0]}
    keys |= {"descent.steps": 20}
    assert note_on(results(keys | EXACT), 'data.mode = "fresh"').startswith("1 start diverged or outgrew")
    assert fn.fit_rate(results(keys | {"data.mode": "fresh", "data.samples": 10})).fates["diverged"] == 0


@pytest.mark.parametrize("cause", [{"descent.optimizer": "momentum"}, {"teacher.norm": 10}])
def test_a_smaller_phase_speed_throws_fewer(results, cause):
    keys = EXACT | cause | {"teacher.kind": "complex", "repeats": 32, "descent.step_size": 0.1}
    run = results(keys)
    thrown = (run.phase[:, -1] == math.pi / 2).values
    assert set(fn.start_fates(run)[thrown]) == {"stalled"}
    assert note_on(run, "smaller descent.phase_speed").startswith(f"in {thrown.sum()} starts")
    assert (
        fn.fit_starts(results(keys | {"descent.phase_speed": 0.01})).reached_half_pi.sum() < thrown.sum() / 2
    )
    began_there = fn.fit_rate(results(keys | {"student.phase": "pi/2"}))
    assert (began_there.law, began_there.causes) == ("plateau", ())


@pytest.mark.parametrize(
    "keys",
    [
        {"student.kind": "real", "data.mode": "fresh", "data.samples": 10, "data.noise": 0.1},
        EXACT
        | {"student.kind": "network", "student.width": 3, "descent.optimizer": "adam", "descent.steps": 1e5},
    ],
)
def test_the_decay_that_is_named_lowers_a_jittering_level(results, keys):
    def level(run):
        return run.get("mean_population_loss", run.population_loss)[:, -10:].mean().item()

    run = results(keys)
    decay = float(re.search(r"descent.decay = (\S+) lowers", note_on(run, "descent.decay"))[1])
    assert level(results(keys | {"descent.decay": decay})) < level(run) / 2


def test_more_samples_lower_the_loss_of_a_perfect_fit(results):
    keys = {"student.kind": "real", "data.dim": 4, "data.samples": 8}
    run = results(keys)
    note_on(run, "more samples")
    assert (
        results(keys | {"data.samples": 300}).population_loss[:, -1].max()
        < run.population_loss[:, -1].min() / 10
    )


def test_seeds_give_independent_starts_where_repeats_merge(results, tmp_path):
    keys = {"student.kind": "real", "data.mode": "fresh", "data.samples": 10, "data.noise": 0.1, "repeats": 3}
    assert note_on(results(keys), "a sweep over seed").startswith("2 starts merged")
    (rate,) = fn.fit_rate(fn.run(keys | {"sweep.seed": [0, 1, 2]}, tmp_path / "seeds", threads=1))["rate"]
    assert (rate.fitted, rate.distinct, rate.interval_over) == (9, 3, "seeds")


def test_running_longer_shows_the_law(results):
    assert "run longer" in fn.fit_rate(results(EXACT | {"descent.steps": 200})).reason
    assert fn.fit_rate(results(EXACT | {"descent.steps": 5000})).law == "power"


def test_more_samples_resolve_the_law(results):
    def lacking(samples):
        remarks = fn.fit_starts(results({"data.samples": samples, "repeats": 16})).remark
        return np.sum(remarks.str.contains("use more samples"))

    assert lacking(2e4) > 0
    assert lacking(1e6) == 0


def test_only_a_printed_interval_is_remarked_on(results):
    keys = {"student.kind": "real", "data.samples": 2000, "data.batch": 100, "descent.steps": 1000}
    note_on(results(keys), "the interval cannot cover")
    noisy = results(keys | {"data.noise": 5})
    rate = fn.fit_rate(noisy)
    assert (rate.law, rate.causes) == ("plateau", (note_on(noisy, "jitters about its level"),))


def test_a_schedule_that_ends_the_descent_is_named(results):
    keys = EXACT | {"student.kind": "real", "descent.steps": 2000}
    frozen = results(keys | {"descent.schedule": "min(max(40 - t, 0), 1)"})
    assert "the loss of 8 starts" in note_on(frozen, "descent.schedule ends")
    late = fn.fit_rate(results(keys | {"descent.schedule": "min(max(1500 - t, 0), 1)"}))
    assert (late.law, late.fates["converged"], late.causes) == ("exponential", 8, ())


def test_a_warm_up_does_not_hide_a_jitter(results):
    keys = {"student.kind": "real", "data.mode": "fresh", "data.samples": 10, "data.noise": 0.1}
    assert note_on(results(keys | {"descent.schedule": "min(t/100, 1)"}), "under a constant step")
    falling = results(keys | {"descent.schedule": "1/(1 + t/1e5)"})
    rate = fn.fit_rate(falling)
    assert (rate.law, rate.causes) == ("plateau", (note_on(falling, "merged with another"),))
