"""The two products of a step on samples, in each form: weights times inputs, and slopes times inputs.

Inputs are (..., start, 2d, n), where one entry may serve all starts. A term for each unit and sample is
(..., start, unit, n). A complex unit has two *lines*, a = w·x and c = w·(i·x).
"""

from bench.peers.activations import Factors
from bench.peers.library import Array, Form, Library, Product


class Inputs:
    """A step's inputs, for a model with these weights and so many lines.

    Of the weights and the samples, the fewer are multiplied by i. If that is the samples, they are *doubled*:
    i·x follows x, and both lines are then like one line of twice the samples.
    """

    def __init__(self, library: Library, form: Form, x: Array, weights: Array, lines: int) -> None:
        self._library, self._form, self._lines, self._x, self._count = library, form, lines, x, x.shape[-1]
        units = weights.shape[-2] * (weights.shape[-3] if x.shape[-3] == 1 else 1)
        self._doubled = lines == 2 and form.dots != "unrolled" and self._count <= units
        if self._doubled:
            self._x = library.xp.concatenate([x.mT, times_i(library, x.mT)], -2).mT

    def dots(self, weights: Array) -> list[Array]:
        if self._doubled:
            (both,) = self._dots([weights])
            return [both[..., : self._count], both[..., self._count :]]
        return self._dots([weights, -times_i(self._library, weights)] if self._lines == 2 else [weights])

    def sums(self, lines: list[Array], plain: list[Factors]) -> list[Array | Product]:
        """The slope in the weights from those in the lines; and then each plain term's sum."""
        library, form, x = self._library, self._form, self._x
        if form.sums in ("unrolled", "stacked", "joint"):
            return self._unrolled_sums(lines, plain)
        if self._doubled and len(lines) == 2:
            lines = [library.xp.concatenate(lines, -1)]
        elif self._doubled:
            x = x[..., : self._count]
        rest = [library.inner(*each) if len(each) == 2 else each[0].sum(-1)[..., None] for each in plain]
        if form.sums == "in place" and len(lines) == 1:
            return [Product(lines[0], x.mT), *rest]
        if form.sums == "broadcast":
            sums = [(line[..., None, :] * x[..., None, :, :]).sum(-1) for line in lines]
        else:
            sums = _products(library, lines, x.mT)
        return [sums[0] + times_i(library, sums[1]) if len(sums) > 1 else sums[0], *rest]

    def _dots(self, vectors: list[Array]) -> list[Array]:
        x = self._x
        if self._form.dots == "matmul":
            return _products(self._library, vectors, x)
        if self._form.dots == "broadcast":
            return [(w[..., None, :] * x.mT[..., None, :, :]).sum(-1) for w in vectors]
        totals = [w[..., :1] * x[..., :1, :] for w in vectors]
        for k in range(1, x.shape[-2]):
            totals = [
                t + w[..., k : k + 1] * x[..., k : k + 1, :] for t, w in zip(totals, vectors, strict=True)
            ]
        return totals

    def _unrolled_sums(self, lines: list[Array], plain: list[Factors]) -> list[Array]:
        library, dim, along, across = self._library, self._x.shape[-2] // 2, lines[0], lines[-1]
        xp, rows = library.xp, [self._x[..., k : k + 1, :] for k in range(2 * dim)]
        if len(lines) == 1:
            terms = [along * row for row in rows]
        else:
            terms = [along * rows[k] - across * rows[dim + k] for k in range(dim)]
            terms += [along * rows[dim + k] + across * rows[k] for k in range(dim)]
        terms += [each[0] * each[1] if len(each) == 2 else each[0] for each in plain]
        if self._form.sums == "stacked":
            sums = xp.stack(terms, -2).sum(-1)
        else:
            sums = xp.stack(
                library.joint_sums(terms) if self._form.sums == "joint" else [t.sum(-1) for t in terms], -1
            )
        return [sums[..., : 2 * dim], *(sums[..., k : k + 1] for k in range(2 * dim, len(terms)))]


def times_i(library: Library, vectors: Array) -> Array:
    dim = vectors.shape[-1] // 2
    return library.xp.concatenate([-vectors[..., dim:], vectors[..., :dim]], -1)


def _products(library: Library, lefts: list[Array], right: Array) -> list[Array]:
    """Each left @ right, all in one matrix product; one for each start only if it has its own samples."""
    left, width = library.xp.concatenate(lefts, -2) if len(lefts) > 1 else lefts[0], lefts[0].shape[-2]
    if left.shape[-1] == 1:  # An outer product is quicker without matmul.
        product = left * right
    elif right.shape[-3] > 1:
        product = left @ right
    else:
        product = left.reshape(*left.shape[:-3], -1, left.shape[-1]) @ right[..., 0, :, :]
        product = product.reshape(*product.shape[:-2], *left.shape[-3:-1], -1)
    return (
        [product[..., k * width : (k + 1) * width, :] for k in range(len(lefts))] if lefts[1:] else [product]
    )
