"""`python -m gpuforest`."""

from gpuforest.cli import run

if __name__ == "__main__":
    run()
