"""Matplotlib."""

from trainwatch.ecosystem.software import Container, Software

SOFTWARE = Software(
    "matplotlib",
    containers=(
        # pyplot keeps every figure until it is closed. The heap scan gives that list this name.
        Container("matplotlib's open figures", "figure|subplots", "Call plt.close(figure) after saving each figure."),
    ),
)
