"""The saved form of Sandwich and Slab."""

from .._sandwich.data.geometry import Flat
from .._sandwich.sandwich import Sandwich
from .._sandwich.slab import Slab
from .schema import Schema

_FITTED = (
    *("thickness_", "lower_bound_", "gap_", "offset_", "center_", "support_", "result_"),
    *("n_outside_", "n_samples_fit_", "n_iter_", "choices_"),
    *("gamma_", "landmarks_", "landmark_points_", "dual_coef_"),
    *("_shifts", "_diagonal", "_span", "_n_features_out"),
)

SCHEMAS = {
    "Sandwich": Schema(Sandwich, (*_FITTED, "components_")),
    "Slab": Schema(Slab, (*_FITTED, "normal_")),
}
RECORDS = {"Flat": Flat}
