"""The saved form of the metric learners, and of the representations of sets."""

from .._metric.lmnn import LMNN
from .._metric.representations import ImagePatches, SpaceTimePatches, Subspaces, TimeLagged
from .._metric.rlmnn import RLMNN
from .._metric.rules import KernelRule
from .schema import Schema

_LEARNED = (
    *("classes_", "components_", "result_", "n_iter_", "n_active_"),
    *("triplets_", "triplet_weights_", "label_weights_"),
)
_SHARED = {"_n_features_out": "_n_features_out", "_round": "_round"}

SCHEMAS = {
    "RLMNN": Schema(
        RLMNN,
        public=(
            *_LEARNED,
            *("subspace_dim_", "classifier_", "frame_weights_", "init_components_"),
            *("whiten_", "strength_", "cv_results_"),
        ),
        private={
            **_SHARED,
            "_frame_table": "_frame_table",
            "_unit": "_unit",
            "_images": "_images",
            "_labels": "_labels",
            "_rule": "_rule",
        },
    ),
    "LMNN": Schema(LMNN, _LEARNED, _SHARED),
    "Subspaces": Schema(Subspaces, ("subspace_dim_",), {"_frame_table": "_frame_table"}),
    "TimeLagged": Schema(TimeLagged),
    "SpaceTimePatches": Schema(SpaceTimePatches),
    "ImagePatches": Schema(ImagePatches),
}
RECORDS = {"KernelRule": KernelRule}
