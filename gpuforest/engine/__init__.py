"""Sampling, the level loop, batching and predicting, on whichever backend is given."""
