"""The saved form of the scikit-learn steps that may stand in a pipeline with our models."""

from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from .schema import Schema

SCHEMAS = {
    "StandardScaler": Schema(StandardScaler, ("mean_", "var_", "scale_", "n_samples_seen_")),
    "PCA": Schema(
        PCA,
        attributes=(
            *("components_", "mean_", "n_components_", "n_samples_", "singular_values_"),
            *("explained_variance_", "explained_variance_ratio_", "noise_variance_"),
        ),
    ),
}
