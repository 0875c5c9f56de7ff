"""The exact loss and gradient, and descent on them."""
