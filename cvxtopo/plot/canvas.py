"""New figures, shared colours, and figures as files."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvxtopo.errors import DataWarning, InputError, import_extra
from cvxtopo.output import FilePath, whole_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Blue and vermilion stay apart for colour-blind readers.
POSITIVE, NEGATIVE, HIGHLIGHT, MUTED = "#0072B2", "#D55E00", "#F0C808", "#555555"
# Names are drawn as typed, even with $ in them.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
INCHES_PER_LETTER = 0.075
FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_DOTS_PER_INCH = 150


def panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` panels side by side, each of this size in inches."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure, axes = pyplot.subplots(
        1, count, figsize=(count * width, height), layout="constrained", squeeze=False
    )
    return figure, list(axes[0])


def picture_format(path: FilePath) -> str:
    """The format that the file's extension names. Fails at once if it is unknown or the extra is missing."""
    import_extra("matplotlib", "plot")
    import_extra("networkx", "plot")
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InputError(f"cannot write {path}: a plot's name must end in .png, .svg, .pdf or .jpg")
    return suffix


def save(picture: Figure | Axes, path: FilePath) -> None:
    """Write a plot whole or not at all. Text stays text in SVG."""
    suffix = picture_format(path)
    figure: Any = picture.figure
    with (
        whole_file(path) as file,
        import_extra("matplotlib", "plot").rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        figure.savefig(file, format=suffix, dpi=_DOTS_PER_INCH, bbox_inches="tight")
    # Matplotlib warns once for each character that its font lacks, even where the viewer draws the text.
    others = [warning for warning in caught if "missing from" not in str(warning.message)]
    for warning in others:
        warnings.warn(warning.message, stacklevel=2)
    if len(others) < len(caught) and suffix != "svg":
        warnings.warn("the plot's font lacks characters of some names; use .svg", DataWarning, stacklevel=2)
