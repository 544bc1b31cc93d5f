from .estimate import Estimate as Estimate
from .summary import metrics as metrics
