"""Descent on a few samples a step."""
