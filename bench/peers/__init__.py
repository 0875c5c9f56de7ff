"""NumPy, JAX and torch.compile making fastneuron's update, each in its fastest form and its own process.

with started_peers(["JAX"], device="cpu") as peers:
    times = peers["JAX"].tune(Case.of(spec))  # checks each form against fastneuron; keeps the fastest
    seconds = peers["JAX"].seconds_a_step()
"""

from bench.peers.case import Case
from bench.peers.process import LIBRARIES, Peer, started_peers

__all__ = ["LIBRARIES", "Case", "Peer", "started_peers"]
