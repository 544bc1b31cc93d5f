"""Who and what a prediction is about, in words."""

from sitefit.domain.schema import Closed, Prose

STATEMENT_PARTS = {
    "eligibility": "Who is eligible",
    "prediction_time": "When the prediction is made",
    "outcome_definition": "What the outcome is",
    "outcome_horizon": "Within what time",
    "predictor_timing": "When predictors are measured",
}


class Statement(Closed):
    """Who and what is predicted. No figure reveals a wrong population or horizon, so a site confirms it."""

    eligibility: Prose = ""
    prediction_time: Prose = ""
    outcome_definition: Prose = ""
    outcome_horizon: Prose = ""
    predictor_timing: Prose = ""
