"""The checks that need a GPU, as one archive that runs on a bare machine.

`pack` makes the archive, and `command` is what runs when it is started. `steps` says what is
checked, and the programs in `checks` and the C++ tests do the checking. All but `checks` use only
the standard library. docs/gpu-check.md is the manual.
"""
