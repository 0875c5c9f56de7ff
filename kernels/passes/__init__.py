"""The source that sums the gradient over samples."""
