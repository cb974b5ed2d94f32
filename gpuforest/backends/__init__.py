"""The hot steps, three times: `array` specifies them, `numba` and `cuda` make them fast."""
