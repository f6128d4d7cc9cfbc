"""Every public call: the functions marked with `fuzz_target` in the modules of this package.

Each takes an `InputGenerator`, and asserts that its result is valid.
"""

from importlib import import_module
from pkgutil import iter_modules

CALLS = {
    name.removeprefix("fuzz_"): function
    for module in iter_modules(__path__)
    for name, function in vars(import_module(f"{__name__}.{module.name}")).items()
    if hasattr(function, "weight")
}
