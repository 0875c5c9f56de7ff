"""Where the `fastneuron` command begins. It catches signals before it imports anything slow."""

import sys

from fastneuron.exceptions import ending_of
from fastneuron.signals import catch_signals_until_exit


def main() -> None:
    try:
        catch_signals_until_exit()
        from fastneuron import cli

        cli.main(prog_name="fastneuron")
    except KeyboardInterrupt as second:
        sys.exit(ending_of(second)[1])


if __name__ == "__main__":
    main()
