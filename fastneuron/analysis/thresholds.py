"""The main tuned numbers of the fates and the fit. docs/rates.md says what they decide."""

# How a curve ends
JITTER = 0.1  # a curve jitters if it rises at more than this share of its late rows
FLAT = 0.1  # a level curve falls more slowly than t^-0.1
REBOUND = 100  # a jittering curve that is back at this many times its least is level too
CREEP = 1e-3  # a curve creeps if it keeps its pace, or falls faster than t^-0.001
SLOWING = 0.3  # a curve may be nearing a floor if its slope against ln t fades faster than t^-0.3

# Fates, by the loss as a share of a silent student's
LEARNED = 0.9  # a start above this has learned nothing
FALLEN = 0.1  # and one above this that is still moving is undecided
NEAR = 1e-2  # a moving start has converged this near the least loss,
TINY = 1e-3  # and one at rest this near
HUGE = 1e6  # a start above this has diverged
AS_GOOD = 2  # a loss within this factor of another is as good
SILENT_SHARE = 0.01  # a smaller phase, or a smaller share of the teacher's size, leaves a unit silent,
SILENT_BIAS = 4  # and so does a bias this many deviations under zero

# Stages
BINS = 60
FEWEST_BINS = 6
STEEP = 3  # in the length of a curve, this many decades of the loss count as one decade of steps
UNRESOLVED = 0.5  # the samples' error at which a curve is cut
SPAN = 8  # a power law must hold while t + shift grows this much,
FALL = 1000  # and an exponential while the loss falls this much
LEVEL_SPAN = 2  # a plateau must hold while t grows this much
VAGUEST = 0.2  # the widest margin from the curve alone, as a share of the exponent
STRAIGHT = 0.07  # with residuals under this share of its spread, a curve's last decade looks straight
BAND = 0.15  # a curve follows a law while it misses less than this share of the law's fall,
WIDEST_BAND = 0.4  # and less than this in ln(loss)
DEPARTED = 3  # a loss that differs from a level by this factor is not at that level
AFTER = 0.5  # a stage is a start's law if what follows it is shorter than this share of it
DRIFT = 0.05  # the largest steady drift of a power law's exponent, as a share of it

# The margin: how many times each error of ln(loss) counts
MISFIT_WEIGHT = 3
ROUGHNESS_WEIGHT = 3
SAMPLING_WEIGHT = 1.05
LEAST_MISFIT = 0.002  # a closer fit is not worth a shorter range
TRIMMED = 0.4  # this share is cut off either end of a range, to see how far the exponent moves
CAUTION = 2.7  # the range was chosen to make the curve's own errors small, so they count this many times

# The summary
MOST_OTHERS = 0.1  # the share of starts with another law that makes a run mixed
FEWEST_FITTED = 0.2  # with a law in a smaller share of the starts, the run has none
