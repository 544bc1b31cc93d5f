"""A simulated extract with its own headings, units and codes, and a study that cannot yet read it."""

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.models.model import Model
from sitefit.protocol.plan import PinnedModel
from sitefit_agent.store import models
from sitefit_agent.transport import inbox
from tests.agent import scene

FEATURES = (
    Feature(name="age", unit="years", range=(18, 100)),
    Feature(name="creatinine", unit="µmol/L", range=(30, 600)),
    Feature(name="crp", unit="mg/L"),
    Feature(name="sex", kind="categorical", levels=("female", "male")),
    Feature(name="frailty"),
)
MAPPING = """\
# Exported each night.
file = "{file}"
patient_id = "id"  # the hospital's number

[columns.Age]
column = "age"  # at admission
missing = [999]
"""


def ask(site, extract):
    rows = scene.patients()
    for at, row in enumerate(rows):
        row |= {
            "Creat": 0.7 + at % 9 / 10,
            "CRP": 1 + at % 7,
            "Q4": 1 + at % 3 // 2,
            "Status": 1 + row.pop("death"),
        }
    scene.write_rows(extract, rows)
    site.home.dataset_path().write_text(MAPPING.format(file=extract.as_posix()))
    layers = [(np.full((len(FEATURES), 1), 0.005), np.array([-1.0]))]
    model = Model.from_layers(FEATURES, layers, name="risk", outcome="death", threshold=0.3)
    entry = PinnedModel(
        name="risk", version=1, digest=model.digest, features=[each.name for each in FEATURES]
    )
    models.keep(site, model.to_bytes())
    inbox.take_in(site, task := scene.task_for(scene.pinned().model_copy(update={"models": (entry,)})))
    return task
