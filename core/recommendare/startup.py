"""Start-up optimization for the command line and the app. The library never calls it."""

import sys
from importlib import import_module


def preload_numpy_tools() -> None:
    """Import NumPy's build and test tools in lazy mode, so that their own dependencies are never loaded.

    SciPy reads every attribute of NumPy, which imports these tools. That takes longer than SciPy itself.
    The mode is process-wide, so call this before SciPy is imported and while no other thread is importing.
    """
    import_module("numpy")
    previous_mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        import_module("numpy.f2py")
        import_module("numpy.testing")
    finally:
        sys.set_lazy_imports(previous_mode)
