"""Comparing a whole run, row by row, with the naive reference."""

import numpy as np

import fastneuron as fn
from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose
from fastneuron.spec import load_spec
from tests.references import naive
from tests.support.in_memory import orders_of, samples_of, simulate

STEPS = 30


def exact_gradient(units, teacher, scales):
    def network(of):
        return fn.Network(scales * of["weights"], of["output_weights"], of["phase"])

    found = fn.population_gradient(network(units), network(teacher))
    return found.loss, vars(found) | {"weights": scales * found.weights}


def expected_rows(keys, first_rows, folder):
    """For each start, the rows that should follow from its first."""
    spec = load_spec({}, keys)
    data, scales = spec.data, np.tile(spec.data.scales or [1] * spec.data.dim, 2)
    if data.file:
        own = {name: array.astype(data.precision).astype(float) for name, array in np.load(data.file).items()}
        fixed, test = (own["x"], own["y"]), (own["x_test"], own["y_test"])
    else:
        arrays = {name: array for name, (_, array) in Simulation(spec).constants.items()}
        teacher = naive.as_units(arrays, "teacher_")
    if data.mode != "population" and not data.file:
        fixed, test = samples_of(keys), samples_of(keys, purpose=Purpose.TESTING)
        x, y = samples_of(keys | {"data.noise": 0})
        np.testing.assert_allclose(y, naive.network_output(teacher, x), rtol=1e-6, atol=1e-14)
    if spec.mini_batch:
        cuts = range(data.batch, data.samples, data.batch)
        orders = orders_of(folder, data.samples, 1 + STEPS // (1 + len(cuts)), spec.repeats, spec.seed)
        batches = [[batch for epoch in start for batch in np.split(epoch, cuts)] for start in orders]

    def gradient_at(start, units, t):
        if data.mode == "population":
            return exact_gradient(units, teacher, scales)
        x, y = samples_of(keys, t - 1) if data.mode == "fresh" else fixed
        taken = batches[start][t - 1] if spec.mini_batch else slice(None)
        loss, slopes = naive.network_gradient(units, x[taken], y[taken], naive.windows(spec, units, t))
        share = len(y[taken]) / (spec.mini_batch or len(y))
        return loss, {name: share * slope for name, slope in slopes.items()}

    def row(units, loss):
        if data.mode == "population":
            return units | {"population_loss": loss, "mean_population_loss": loss}
        losses = {
            "train_loss": loss,
            "test_loss": np.mean((naive.network_output(units, test[0]) - test[1]) ** 2) / 2,
        }
        if spec.has_closed_form:
            losses["population_loss"] = exact_gradient(units, teacher, scales)[0]
        return units | losses

    return [
        [row(*step) for step in naive.descend(spec, first, lambda *at, s=start: gradient_at(s, *at))]
        for start, first in enumerate(first_rows)
    ]


def assert_follows_the_reference(keys, folder):
    """The keys must set `repeats`, and record each of STEPS steps."""
    run = simulate(keys)

    def row_at(*place):
        row = {name: values[place] for name, values in run.items()}
        return row | naive.as_units(row)

    firsts = [naive.as_units(row_at(start, 0)) for start in range(keys["repeats"])]
    for start, rows in enumerate(expected_rows(keys, firsts, folder)):
        found = [row_at(start, step) for step in range(STEPS + 1)]
        for name in rows[0]:
            values, expected = ([row[name] for row in each] for each in (found, rows))
            np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-10, err_msg=f"{name} of {keys}")
