"""The tuned CPU backend: the hot steps compiled by Numba, run on Python threads."""
