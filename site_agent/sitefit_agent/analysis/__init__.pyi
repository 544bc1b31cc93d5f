from .exact import exact_results as exact_results
from .periods import next_period as next_period
from .plan import run_plan as run_plan
