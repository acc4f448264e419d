"""Runs a Python program with onnxcl in the place of onnxruntime."""

import os
import runpy
import sys
from types import ModuleType

from . import install_as_onnxruntime

USAGE = """usage: python -m onnxcl SCRIPT | -m MODULE | -c CODE [ARGUMENT...]

Runs the program as python would, but `import onnxruntime` gives onnxcl.
ONNXCL_DEVICE (gpu, cpu, an index or part of a name) and ONNXCL_PRECISION set defaults."""


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            install_as_onnxruntime()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *rest]:
            sys.argv = ["-c", *rest]
            install_as_onnxruntime()
            program = sys.modules["__main__"] = ModuleType("__main__")
            exec(code, vars(program))
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                print(f"python -m onnxcl: there is no file {script!r}", file=sys.stderr)
                sys.exit(2)
            sys.argv = arguments
            # A script imports from its own folder, where `python -m` has put the current one.
            if not getattr(sys.flags, "safe_path", sys.flags.isolated):
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            install_as_onnxruntime()
            runpy.run_path(script, run_name="__main__")
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
