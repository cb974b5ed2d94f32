"""Compiles a source for a real GPU, which needs neither a GPU nor a driver."""

from functools import cache

from gpuforest.backends.cuda.runtime import COMPILE_OPTIONS


@cache
def nvrtc_missing():
    """Return the reason why NVRTC cannot be used here, or None."""
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        return f"NVRTC is not available through CuPy: {error}"
    return None


def compile_with_nvrtc(source, arch):
    """Return the cubin for an architecture such as "sm_90" or 90, with the options CuPy uses."""
    return compile_and_report(source, arch)[0]


def compile_and_report(source, arch):
    """Return the cubin, and the assembler's account of each kernel's registers and memory."""
    from cupy.cuda import nvrtc

    arch = f"sm_{str(arch).removeprefix('sm_')}"
    program = nvrtc.createProgram(source, "source.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, [*COMPILE_OPTIONS, "-ftz=true", f"-arch={arch}", "-Xptxas=-v"]
        )
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        log = nvrtc.getProgramLog(program)
        raise RuntimeError(f"NVRTC could not compile the source for {arch}:\n{log}") from None
    finally:
        nvrtc.destroyProgram(program)
