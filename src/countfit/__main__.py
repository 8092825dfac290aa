"""The entry point of `python -m countfit`."""

from countfit.cli import main

if __name__ == "__main__":
    main(prog_name="countfit")
