"""Random forests for large tables, on CUDA and on the CPU."""
