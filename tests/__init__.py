"""The tests. Their folders mirror the packages; `references/` and `support/` hold what they share."""
