"""What this installation runs on."""

from rgdfast import _core
from rgdfast._runtime.limits import available_threads, format_bytes, installed_memory

__version__ = "0.1.0"


def show_config() -> None:
    """Prints the version, the kernels and BLAS in use, and the threads and memory available."""
    print(
        f"rgdfast  {__version__}\n"
        f"kernels  {_core.instruction_set()} (of {', '.join(_core.instruction_sets())})\n"
        f"BLAS     {_core.blas_version()}, {_core.blas_kernel()} kernels, private, one thread\n"
        f"threads  {available_threads()}\n"
        f"memory   {format_bytes(installed_memory())}"
    )
