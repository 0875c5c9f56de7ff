"""Random specs, and a checker of what is printed about them that shares no code with the fit."""
