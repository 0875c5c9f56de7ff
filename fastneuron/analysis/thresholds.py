"""Every tuned number of the fates and the fit. docs/rates.md says what each decides."""

# How a curve ends
FLAT_SLOPE = 0.1  # a curve that falls more slowly than t^-0.1 is level,
STEADY = 0.9  # unless it keeps this share of its pace against ln t; nearing a floor as 1/√t keeps 0.84
SLOWEST_SLOPE = 1e-3  # a network that falls faster than this, beyond its noise, may yet leave a saddle
JITTER = 0.01  # a rise by this share from one row to the next is no rounding

# Fates
NEAR = 0.1  # of the teacher, in radians or as a share of its size; NEAR² is "vanished", NEAR⁴ a tiny loss
HUGE = 1e6  # a loss that grew this much has diverged
SILENT_BIAS = 4  # a unit whose bias is this many deviations under zero hardly ever fires
REBOUND = 100  # a loss this many times above its least has risen again
AS_GOOD = 2  # times the best start's loss

# The range of a law
BINS_PER_DECADE = 12
FEWEST_BINS = 6
POWER_SPAN = 8  # a power law holds while t + shift grows this much,
EXPONENTIAL_FALL = 1000  # and an exponential while the loss falls this much
# The bounds of a power law's age, which is t + shift at the range's first step, as shares of that step and
# of the last. Unbounded, it would let a power law imitate a transient or an exponential.
YOUNGEST = OLDEST = 0.5
UNRESOLVED = 0.5  # the sampling error at which a curve is cut
CLEARANCE = 10  # a fitted loss is this many times its floor
DEPARTED = 3  # a curve has left its law when it is this many times above or below
VAGUEST = 0.2  # the widest margin from the curve alone, as a share of the exponent
WORST_MISFIT = 0.15  # likewise, how far the smooth residuals may move it, whatever explains them
DRIFT = 0.05  # likewise, the largest drift,
EXPLAINED = 5  # which counts only if it is this many times the residuals that it leaves

# The margin: how many times each error of ln(loss) counts
MISFIT_WEIGHT = 4
ROUGHNESS_WEIGHT = 3
SAMPLING_WEIGHT = 1.1
LEAST_MISFIT = 0.004  # a closer fit is not worth a shorter range
TRIMMED = 0.25  # of the range, from either end, to see how far the exponent moves
CAUTION = 2  # on the curve's own errors where they stand alone: the range was chosen to make them small

# The summary
MIXED = 0.1  # the share of starts with another law that makes a run mixed
FEWEST_FITTED = 0.2  # with a law in a smaller share of the starts, the run has none
