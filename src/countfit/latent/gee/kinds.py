"""The working correlations by name."""

from countfit.latent.gee.autoregressive import Autoregressive
from countfit.latent.gee.correlations import Independence, WorkingCorrelation
from countfit.latent.gee.exchangeable import Exchangeable
from countfit.latent.gee.unstructured import Unstructured

CORRELATIONS: dict[str, type[WorkingCorrelation]] = {
    kind.name: kind for kind in (Independence, Exchangeable, Autoregressive, Unstructured)
}
