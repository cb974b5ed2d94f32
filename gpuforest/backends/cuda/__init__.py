"""The CUDA backend: it launches the kernels in `gpuforest.kernels`."""
