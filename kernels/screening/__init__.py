"""Screening: a step on fixed samples reads only the few samples whose gates may change, and stays exact.

A ReLU or zReLU unit passes a sample or blocks it, by the sample's side of a *threshold*: the kink at a = 0,
or an edge of the sector. The unit's slope on that sample, such as 1 or 0, is its *gate*. A step turns a unit
only a little, so most samples keep their gates for many steps. While they do, their loss is a quadratic
function of the units' o·w, and one small matrix can stand for all of them.

So a start now and then chooses an *anchor*, a point near its own, and *margins* around the anchor's
thresholds. An *anchor pass* then *sifts* the samples. Those inside a margin are *near*, and go on a *list*.
The others are *far*: they are *frozen* into a Gram matrix, the *form*. Each later step makes a pass over the
list alone, and adds the form's share. The list *holds* until some unit has moved further than its margins
allow.

Lists nest. A narrow, short-lived list is sifted from a wider one, its *parent*, and `passes/work.py` numbers
them as *tiers*. zReLU's gradient also has terms from the samples in a *window* about each edge, weighted by
a step function K. A *plain* list holds the whole window. A *banded* one freezes the *bands* between K's steps
too, which triples its form.

A unit's margins have three parts, in terms of its weights and bias θ, its phase ψ and its window h:

- the *reach* is the angle by which ψ and h may move a threshold;
- the *lead* is a vector along the unit's course, by which θ may move either way;
- the *skin* is the angle by which θ may turn in any direction besides.

A start's *plan* holds its anchors, margins and speeds. A checkpoint keeps the plan, and a resumed run sifts
its lists again. Read the modules in this order:

- `records.py` has the fields of the plan and of the forms.
- `validity.py` has the bound that says when a list holds, and `margins.py` the test of a far sample.
- `forms.py` uses the forms in a step, and `anchor.py` makes them, with `lists.py` and `patterns.py`.
- `planning.py` decides when a new list pays, from the speeds that `motion.py` tracks.
"""
