"""What a fit tells its user: the model that was chosen, and how well each segment obeys it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cvxtopo.arrays import Array, Mask
from cvxtopo.directed.likelihood.choice import Choice
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.segments import Segments
from cvxtopo.names import listed

# A segment is said not to fit only if the misfit is both significant and more than slight.
_FALSE_MISFIT_RATE = 1e-3
_SLIGHT_MISFIT = 1.2


@dataclass(frozen=True)
class ChosenModel:
    """What `LikelihoodSEM` assumed of the data, and did to them."""

    heavy_tailed: tuple[str, ...]
    """The nodes whose inputs have a fitted density; the others are Gaussian."""
    segments_merged: bool
    """Whether the variances changed so slightly that directions were left to the densities."""
    confounder: bool
    spikes: int
    """The number of cells that were replaced."""
    segments_set_aside: tuple[object, ...]
    serial_inflation: float
    """How many successive samples count as one."""
    dispersion: float
    """The factor on all variances for scatter between segments that the model does not explain."""
    z_threshold: float
    """About the |z| that an edge had to reach."""

    def __str__(self) -> str:
        inputs = "Gaussian inputs"
        if self.heavy_tailed:
            inputs = f"heavy-tailed or skewed inputs at {listed(self.heavy_tailed)}"
        if self.confounder:
            inputs = "a constant hidden confounder (covariance differences)"
        lines = [f"Model: {inputs}; edges kept from |z| = {self.z_threshold:.1f}."]
        if self.segments_merged:
            lines.append("Variances change only slightly, so the inputs' densities decide directions.")
        if self.spikes:
            lines.append(f"Sensor spikes: {self.spikes} cell(s) were replaced.")
        if self.segments_set_aside:
            lines.append(f"Segments set aside as polluted: {listed(map(str, self.segments_set_aside))}.")
        if self.serial_inflation > 1:
            lines.append(f"Samples are serially correlated: {self.serial_inflation:.2f} count as one.")
        if self.dispersion > 1:
            lines.append(f"Standard errors are widened {self.dispersion**0.5:.3g} times to allow for misfit.")
        return "\n".join(lines)


def segment_table(given: Segments, choice: Choice, model: Model, H: Array, edges: Mask) -> pd.DataFrame:
    """Per segment, the mean chi-square of the inputs' correlations, which is 1 if the model holds."""
    tests = model.residual_tests(choice.segments, H)
    n_pairs = tests.shape[1]
    # A weight that is fitted to sharp densities does little to cancel the inputs' correlation.
    sharpness = 1.0 if model.shapes is None else model.shapes.sharpness
    fitted = np.sum(edges.sum(axis=1) / sharpness) + n_pairs * model.confounded
    shares = choice.segments.counts * choice.used / np.sum(choice.segments.counts[choice.used])
    freedom = np.maximum(n_pairs - fitted * shares, 1)
    misfit, p_value = tests.sum(axis=1) / freedom, chdtrc(freedom, tests.sum(axis=1))
    fits = (p_value > _FALSE_MISFIT_RATE / len(tests)) | (misfit < _SLIGHT_MISFIT)
    columns = {"n_samples": given.lengths, "spikes": choice.spikes, "misfit": misfit, "p_value": p_value}
    labels = pd.Index(given.labels, name="segment", tupleize_cols=False)
    return pd.DataFrame(columns | {"fits": fits, "used": choice.used}, index=labels)


def verdict(table: pd.DataFrame) -> str:
    """One line on `segment_table`."""
    misfits = table[~table["fits"]].sort_values("misfit", ascending=False)
    if misfits.empty:
        return "The model describes every segment."
    return (
        f"The model does not describe {len(misfits)} of {len(table)} segment(s), worst first: "
        f"{listed(map(str, misfits.index))} (misfit up to {misfits.misfit.max():.3g}; 1 is expected)."
    )
