"""The saved form of Sandwich and Slab."""

from .._sandwich.data.geometry import Flat
from .._sandwich.sandwich import Sandwich
from .._sandwich.slab import Slab
from .schema import Schema

_PUBLIC = (
    *("thickness_", "lower_bound_", "gap_", "offset_", "center_", "support_", "result_"),
    *("n_outside_", "n_samples_fit_", "n_iter_", "choices_"),
    *("gamma_", "landmarks_", "landmark_points_", "dual_coef_"),
)
_PRIVATE = {
    "_shifts": "_shifts",
    "_diagonal": "_diagonal",
    "_span": "_span",
    "_n_features_out": "_n_features_out",
}

SCHEMAS = {
    "Sandwich": Schema(Sandwich, (*_PUBLIC, "components_"), _PRIVATE),
    "Slab": Schema(Slab, (*_PUBLIC, "normal_"), _PRIVATE),
}
RECORDS = {"Flat": Flat}
