"""The trainer's hyperparameters, in one module for each part of the model.

Code reads them as `parameters.NAME`, so names are unique across the modules. A "time scale" is the
medium time constant in samples, which grows with the length of a fault episode.
"""

from edge_diag.learning.training.parameters.balances import *  # noqa: F403
from edge_diag.learning.training.parameters.ensemble import *  # noqa: F403
from edge_diag.learning.training.parameters.novelty import *  # noqa: F403
from edge_diag.learning.training.parameters.samples import *  # noqa: F403
from edge_diag.learning.training.parameters.views import *  # noqa: F403
