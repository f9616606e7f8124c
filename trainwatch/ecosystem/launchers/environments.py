"""Tools that run a command inside a Python environment, as `conda run` does."""

from trainwatch.ecosystem.software import Software

SOFTWARE = Software("environments", launchers=("conda", "mamba", "poetry", "pipenv", "pdm", "hatch"))
