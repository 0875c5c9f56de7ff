"""The tuned numbers of the fates and the fit, each with what it bounds.

They were set by trial and not derived. `python -m bench audit` and `python -m bench calibration` show what a
change does, and docs/rates.md states the rules that they enter.
"""

# How a curve ends
JITTER = 0.1  # A curve jitters if it rises at more than this share of its late rows; one bump is no jitter.
# A level curve falls more slowly than t^-FLAT. Values whose logarithms differ by less are at one level.
FLAT = 0.1
REBOUND = 100  # A jitter that is back at this many times its least value, as Adam's is, may be a level too.
CREEP = 1e-3  # A curve that falls faster than t^-CREEP still creeps down, even if it is slowing.
SLOWING = 0.3  # A curve may be nearing a floor if its slope against ln t fades faster than t^-SLOWING.

# Fates, by the loss as a share of a silent student's
LEARNED = 0.9  # A start above this share has learned nothing, so it has not converged even if it is the best.
FALLEN = 0.1  # The same bound for a start that is still moving, since it may yet end anywhere.
NEAR = 1e-2  # A start that moves or jitters has converged within this share of the least loss.
TINY = 1e-3  # One that has settled will come no nearer, so it must be within this share.
HUGE = 1e6  # A start has diverged if its loss exceeds both a silent student's and its first by this factor.
AS_GOOD = 2  # Losses within this factor count as one minimum, where the least loss is not known.

# Dead units
SILENT_SHARE = 0.01  # A unit is all but silent with a smaller phase, or a smaller share of the labels' size.
SILENT_BIAS = 4  # So is a rectifier whose bias is this many deviations under zero, as few inputs pass it.

# Stages
BINS = 60  # Every curve gets this many, so that all curves fit into one array.
FEWEST_BINS = 6  # A stage needs this many, which is twice the numbers of a power law.
STEEP = 3  # In the length of a curve, this many decades of the loss count as one decade of steps.
UNRESOLVED = 0.5  # From where the samples' relative error passes this, they no longer resolve the loss.
# Over a short range either law fits, so each must last.
SPAN = 8  # A power law must hold while t + shift grows by this factor.
FALL = 1000  # An exponential must hold while the loss falls by this factor.
LEVEL_SPAN = 2  # A plateau must hold while t grows by this factor.
VAGUEST = 0.2  # the widest margin that the curve alone may leave a law, as a share of the exponent
STRAIGHT = 0.07  # With residuals under this share of its spread, a curve's last decade looks straight.
BAND = 0.15  # A curve follows a law while it misses it by less than this share of the law's fall,
WIDEST_BAND = 0.4  # and by less than this in ln(loss), or a long fall would excuse any miss.
DEPARTED = 3  # A loss that differs from a level by this factor is not at that level.
AFTER = 0.5  # A stage is a start's law only if what follows it is shorter than this share of it.
DRIFT = 0.05  # A power law's exponent may drift by this share of itself before that widens its margin.

# The margin. The weights say how many times each error of ln(loss) counts, for the intervals to cover 95%.
MISFIT_WEIGHT = 3
ROUGHNESS_WEIGHT = 3
SAMPLING_WEIGHT = 1.05
LEAST_MISFIT = 0.002  # Every range counts with this misfit, since a closer fit is not worth a shorter range.
TRIMMED = 0.4  # This share is cut off either end of a range, to see how far the exponent moves.
CAUTION = 2.7  # The range was chosen to make the curve's own errors small, so they count this many times.

# The summary
MOST_OTHERS = 0.1  # A run is mixed if more than this share of its fitted starts follow another law.
FEWEST_FITTED = 0.2  # With a law in a smaller share of the starts, those do not speak for the run.
