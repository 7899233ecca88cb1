"""`factors`: variational Bayesian matrix factorisation, with priors regressed on side features.

After Lim and Teh (2007), and Agarwal and Chen (2009). `docs/rating-models.md` gives the formulas.

| module | contents |
|---|---|
| `model` | the `Factors` class, and the text of its reasons |
| `parameters` | the config, and the saved arrays |
| `features` | the side features of users and movies |
| `training` | the variational updates, the residual links, and the calibration of intervals |
| `fold_in` | a user's posterior, from their current ratings |
"""

from recommendare.models.algorithms.factors.model import Factors
from recommendare.models.algorithms.factors.parameters import FactorsConfig
