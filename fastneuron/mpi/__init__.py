"""One run on several ranks. The first plans, writes and reports as if alone; the others only compute."""
