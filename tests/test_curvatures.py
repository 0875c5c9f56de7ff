"""The Hessian's eigenvalues, against a closed form and against plain differences in all coordinates."""

import math
import tomllib

import numpy as np
import pytest

import fastneuron as fn
from fastneuron import BadInput

EXACT = {"data.mode": "population", "repeats": 2, "descent.steps": 5, "record.per_decade": 20}
NETWORKS = {"teacher.kind": "network", "student.kind": "network", "student.width": 2}
HELD = {"student.output_weights": 1, "student.learn_outputs": False}


def ran(keys):
    return fn.load(fn.run(EXACT | keys, progress=False))


def both(activation):
    return {"teacher.activation": activation, "student.activation": activation}


def relu_hessian(students, teachers):
    """For output weights of 1, in the closed form that Safran and Shamir use."""
    eye = np.eye(students.shape[1])

    def blocks(w, v):
        """The second derivatives of E[relu(w·x)·relu(v·x)]: in w twice, and in w and v."""
        own, other = w / np.linalg.norm(w), v / np.linalg.norm(v)
        cos = own @ other
        sin = np.linalg.norm(other - cos * own)
        toward, back = ((a - cos * b) / max(sin, 1e-300) for a, b in ((other, own), (own, other)))
        twice = (
            sin
            * np.linalg.norm(v)
            / np.linalg.norm(w)
            * (eye - np.outer(own, own) + np.outer(toward, toward))
        )
        mixed = (np.pi - math.atan2(sin, cos)) * eye + np.outer(back, other) + np.outer(toward, own)
        return np.array([twice, mixed]) / (2 * np.pi)

    def block(i, j):
        if i != j:
            return blocks(students[i], students[j])[1]
        partners = sum(blocks(students[i], w)[0] for w in np.delete(students, i, axis=0))
        return eye / 2 + partners - sum(blocks(students[i], v)[0] for v in teachers)

    return np.block([[block(i, j) for j in range(len(students))] for i in range(len(students))])


def test_safran_and_shamirs_minima_are_minima_and_the_least_curvature_is_the_rate():
    preset = tomllib.loads(fn.preset_path("spurious-minima").read_text())
    preset["sweep"]["cases"] = preset["sweep"]["cases"][1:2]
    folder = fn.run(preset, "minima", overrides={"repeats": 32, "descent.steps": 1e4}, progress=False)
    found, ((_, results),) = fn.curvatures(folder).sel(case="k = 8"), fn.cells_of(folder)
    is_spurious = results.population_loss.isel(step=-1).values > 0.02
    assert 2 <= is_spurious.sum() <= 8
    assert (found.verdict == "minimum").all()
    for repeat in [*np.flatnonzero(is_spurious), np.argmin(is_spurious)]:
        hessian = relu_hessian(results.weights.values[repeat, -1], results.teacher_weights.values)
        missed = np.abs(found[repeat] - np.linalg.eigvalsh(hessian)).max()
        assert missed <= found.error[repeat] < 2e-6
    least = found.values[~is_spurious, 0]
    np.testing.assert_allclose(least, 1 / 4 - 1 / (2 * np.pi), atol=1e-7)
    rate = fn.fit_rate(results)
    assert rate.law == "exponential"
    assert rate.exponent == pytest.approx(2 * np.log(1 - 0.1 * least[0]), rel=0.01)


def test_the_symmetric_plateau_is_a_saddle():
    keys = NETWORKS | HELD | {"data.dim": 4, "teacher.weights": np.eye(8)[:2], "descent.steps": 2000}
    results = ran(keys | both("erf") | {"student.weights": [0.1, 0.2, 0.3, 0, 0, 0, 0, 0] * 2})
    found, overlaps = fn.curvatures(results), fn.overlaps(results.isel(step=-1))
    np.testing.assert_allclose(overlaps.Q, 1 / 3, rtol=1e-6)  # These are Saad and Solla's, for two units.
    np.testing.assert_allclose(overlaps.R, 6**-0.5, rtol=1e-6)
    assert (found.verdict == "saddle").all()
    assert (found[:, 0] < -0.01).all()


def plain_spectrum(results, scales):
    """From differences of the public gradient in every learned number. The scales go into the weights."""
    student, teacher = fn.model_at(results, 1), fn.teacher_of(results)
    factors = np.tile(np.broadcast_to(scales, student.weights.shape[1] // 2), 2)

    def changed(model, **parts):
        own = {
            name: getattr(model, name)
            for name in ("weights", "output_weights", "phases", "bias", "parameter")
        }
        own |= parts
        return fn.Network(**own | {"weights": own["weights"] * factors}, activation=model.activation)

    names = [
        name
        for name in ("weights", "output_weights", "phases", "bias", "parameter")
        if getattr(student, name) is not None
    ]
    sizes, scaled = [getattr(student, name).size for name in names], changed(teacher)

    def slopes(vector):
        parts = dict(zip(names, np.split(vector, np.cumsum(sizes)[:-1]), strict=True))
        gradient = fn.population_gradient(
            changed(student, **parts | {"weights": parts["weights"].reshape(2, -1)}), scaled
        )
        return np.hstack(
            [(gradient.weights * factors).ravel(), *(getattr(gradient, name) for name in names[1:])]
        )

    point = np.hstack([getattr(student, name).ravel() for name in names])
    return np.linalg.eigvalsh(
        [(slopes(point + move) - slopes(point - move)) / 2e-5 for move in 1e-5 * np.eye(len(point))]
    )


@pytest.mark.parametrize(
    ("keys", "scales"),
    [
        ({}, 2),
        ({"teacher.units": "complex"}, 1),
        (both("zrelu"), 0.5),
        (both("zrelu"), [1, 2, 0.5, 1, 1, 3, 1]),
        (both("tanh") | {"student.bias": True, "teacher.bias": True}, 1),
        (both("leaky_relu") | {"student.learn_parameter": True}, 1),
    ],
)
def test_the_span_gives_the_spectrum_of_all_coordinates(keys, scales):
    results = ran(NETWORKS | keys | {"data.dim": 7, "data.scales": scales})
    found = fn.curvatures(results).sel(repeat=1)
    assert found.verdict == "slope"
    np.testing.assert_allclose(found, plain_spectrum(results, scales), rtol=0, atol=1e-7)
    assert found.error < 1e-6


def test_a_vast_dimension_takes_no_vast_matrix():
    found = fn.curvatures(
        ran({"student.kind": "real", "data.dim": 100_000, "descent.steps": 1000, "record.per_decade": 1})
    )
    assert found.shape == (2, 200_000)
    np.testing.assert_allclose(found, 1 / 2, atol=1e-7)


@pytest.mark.parametrize(
    "keys",
    [
        {
            "teacher.kind": "complex",
            "teacher.weights": [1, 0],
            "student.weights": [0.8, 0.3],
            "student.phase": 0.8,
        },
        {
            "teacher.kind": "complex",
            "teacher.weights": [1, 0],
            "student.weights": [1, 0],
            "student.phase": "3*pi/8",
        },
        {"teacher.kind": "complex", "data.dim": 5, "student.phase": 1, "descent.decay": 20},
        NETWORKS | {"student.weights": [1, 1, 0, 0]},
        {"teacher.weights": [1, 0], "student.weights": [-1, 0.1], "student.phase": 0},
    ],
)
def test_a_kink_gets_no_numbers(keys):
    found = fn.curvatures(ran(keys | {"descent.steps": 3000}))
    assert (found.verdict == "kink").all()
    assert found.isnull().all()


def test_a_power_law_ends_where_the_least_curvature_vanishes():
    results = ran(
        {"teacher.weights": [1, 0], "student.weights": [0.8, 0.3], "student.phase": 0.8, "descent.steps": 1e4}
    )
    early, late = (fn.curvatures(results.sel(step=step))[0] for step in (1000, 10_000))
    assert (late.verdict, late.last_step) == ("flat", 10_000)
    assert late[0] == pytest.approx(early[0].item() / 10, rel=0.1)


def test_a_diverged_start_keeps_its_place():
    found = fn.curvatures(ran({"student.kind": "real", "student.weights": [[1e200, 0], [1, 1]]}))
    assert found.verdict.values.tolist() == ["diverged", "slope"]
    assert found.isnull().all("mode").values.tolist() == [True, False]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"data.mode": "fixed", "data.samples": 100, "student.bias": True}, "need the exact gradient"),
        (NETWORKS | {"student.width": 100, "data.dim": 60}, "dense in 10,300 parameters"),
        (NETWORKS | {"student.width": 72, "data.dim": 37, "repeats": 64}, "minutes; select fewer starts"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(keys, complaint, monkeypatch):
    monkeypatch.setattr("fastneuron.curvature.thread_count", lambda _: 1)
    with pytest.raises(BadInput, match=complaint):
        fn.curvatures(ran(keys | {"descent.steps": 1}))
