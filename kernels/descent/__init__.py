"""The one descent: its rule, its optimizers, its step, and the loop that joins them to a source."""
