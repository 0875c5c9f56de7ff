"""Run a command, then print its seconds and the peak memory of its largest process.

It is a small process in between, since a child's recorded peak starts from its parent's.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.run(sys.argv[1:], check=False).returncode
    seconds = time.perf_counter() - began
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"\n{seconds} {unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
    sys.exit(status)
