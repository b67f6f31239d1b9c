"""What this installation runs on."""

from rgdfast import __version__, _core
from rgdfast._runtime.limits import available_threads, format_bytes, installed_memory


def configuration() -> dict[str, str]:
    return {
        "rgdfast": __version__,
        "kernels": f"{_core.instruction_set()} (of {', '.join(_core.instruction_sets())})",
        "BLAS": f"{_core.blas_version()}, {_core.blas_kernel()} kernels, private, one thread",
        "threads": str(available_threads()),
        "memory": format_bytes(installed_memory()),
    }


def show_config() -> None:
    """Prints the version, the kernels and BLAS in use, and the threads and memory available."""
    for name, value in configuration().items():
        print(f"{name:9}{value}")
