"""The array-API backend: the NumPy fallback, and the specification of the other two."""
