"""The saved form of the metric learners, and of the representations of sets."""

from dataclasses import replace

from .._metric.learning.neighbors import Task
from .._metric.lmnn import LMNN
from .._metric.recognition.gallery import Gallery
from .._metric.recognition.rules import KernelRule, NearestRule
from .._metric.rlmnn import RLMNN
from .._metric.sets.encoding import Encoder
from .._metric.sets.representations import (
    GradientHistograms,
    ImagePatches,
    SpaceTimePatches,
    Subspaces,
    TimeLagged,
)
from .._metric.sets.scaling import Recipe, Scaling
from .._modeling.deadline import Deadline
from .._modeling.projectors import Projectors
from .._modeling.views import SubspaceView
from .schema import Entries, Schema

_LEARNED = (
    *("classes_", "components_", "result_", "n_iter_", "n_active_"),
    *("triplets_", "triplet_weights_", "label_weights_", "_n_features_out", "_round"),
)


def _add_encoder(parameters: Entries, state: Entries) -> None:
    """The first files have only the neighbour test's table."""
    if "_frame_table" in state:
        rank, parameters["residual_test"] = state["subspace_dim_"], False
        state["_encoder"] = Encoder(rank, rank, state.pop("_frame_table"), False)


def _add_gallery(parameters: Entries, state: Entries) -> None:
    """The first files have plain subspaces, and a rule that is not calibrated."""
    if "_images" in state:
        _add_encoder(parameters, state)
        parameters |= dict.fromkeys((*Recipe._fields, "soft"), False)
        known, rule = Projectors(SubspaceView(state.pop("_images")).bases), state.pop("_rule")
        labels, trust = state.pop("_labels"), state["label_weights_"]
        task = Task(known.roots, labels, None, trust)
        gallery = Gallery.of(known, task, state["classifier_"], Deadline())
        state["_gallery"] = replace(gallery, rule=rule, support=None) if rule else gallery
        state["ingredients_"] = ()
        state["model_"] = "triplet" if state["triplets_"].shape[1] == 3 else "pairwise"


SCHEMAS = {
    "RLMNN": Schema(
        RLMNN,
        attributes=(
            *_LEARNED,
            *("subspace_dim_", "classifier_", "frame_weights_", "init_components_"),
            *("whiten_", "strength_", "cv_results_", "ingredients_", "model_"),
            *("_unit", "_encoder", "_gallery"),
        ),
        migrate=_add_gallery,
    ),
    "LMNN": Schema(LMNN, _LEARNED),
    "Subspaces": Schema(Subspaces, ("subspace_dim_", "_encoder"), _add_encoder),
    "GradientHistograms": Schema(GradientHistograms),
    "TimeLagged": Schema(TimeLagged),
    "SpaceTimePatches": Schema(SpaceTimePatches),
    "ImagePatches": Schema(ImagePatches),
}
RECORDS = {
    "KernelRule": KernelRule,
    "NearestRule": NearestRule,
    "Encoder": Encoder,
    "Scaling": Scaling,
    "Gallery": Gallery,
}
