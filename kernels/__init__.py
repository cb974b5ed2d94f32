"""CUDA C++ sources, one file per step. Installed as `gpuforest.kernels`."""
