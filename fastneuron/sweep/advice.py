"""How the failure of one cell is told.

The advice that suits a single run can ruin a sweep: --overwrite discards every cell, and so does the same
command again, if it had that option. So a cell's failure keeps its cause, and gets the sweep's own advice.
"""

from fastneuron.exceptions import DiskFull, FastneuronError, UnusableFile
from fastneuron.resources import advice_on_mpi
from fastneuron.store.existing import WrittenMeanwhile

_UNSAFE_ENDINGS = ("with --overwrite", "the same command again")


def reason_for_a_cell(error: FastneuronError) -> str:
    """The error's message, with the sweep's advice in place of its own where the two differ."""
    match error:
        case UnusableFile():
            advice = (
                "copy that one file again, or move it away and run the sweep without --overwrite, "
                "which runs only this cell anew"
            )
        case DiskFull():
            advice = "free some space and run the sweep again without --overwrite"
        case WrittenMeanwhile():
            advice = f"run the sweep again without --overwrite{advice_on_mpi()}"
        case _:
            return quoted_if_unsafe(str(error))
    return f"{error.cause}; {advice}"


def quoted_if_unsafe(reason: str) -> str:
    """The reason as it is, or else quoted with a warning if it ends in advice that would ruin a sweep.

    The logs and collected files of release 0.1 hold such reasons.
    """
    if not reason.endswith(_UNSAFE_ENDINGS):
        return reason
    return (
        f'it failed with "{reason}", which is advice for a single run; --overwrite discards every cell, '
        "so to run only this one anew, move its file away and run the sweep without --overwrite"
    )
