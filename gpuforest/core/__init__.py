"""Records, keyed random numbers and the formulas that every backend shares."""
