"""Screening: lists of the samples near an edge, and forms that stand for all the others."""
