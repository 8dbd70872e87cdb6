"""The `opweave` CLI, whose executable a wheel keeps in the package."""

import os
import sys
from pathlib import Path

from opweave import _native


def main() -> None:
    os.execv(Path(_native.__file__).with_name("_program"), ["opweave", *sys.argv[1:]])


if __name__ == "__main__":
    main()
