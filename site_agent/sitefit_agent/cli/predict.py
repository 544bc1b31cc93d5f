"""`sitefit predict`."""

import sys
from typing import TYPE_CHECKING

from sitefit.cli.arguments import ModelFile, ModelHorizon
from sitefit.cli.loading import loading
from sitefit.cli.output import JsonFlag, print_file, print_json, tell
from sitefit.progress import stage
from sitefit_agent.cli.data_options import DataFile, MappingOption, PatientIdOption

if TYPE_CHECKING:
    import pyarrow as pa


def predict(
    model: ModelFile,
    file: DataFile,
    patient_id: PatientIdOption = None,
    mapping: MappingOption = None,
    horizon: ModelHorizon = None,
    as_json: JsonFlag = False,
) -> None:
    """Print each row's risk and decision as CSV, in the file's order."""
    with loading():
        from sitefit.models.model import Model
        from sitefit_agent.data.snapshot import Snapshot
        from sitefit_agent.scoring.scorer import Scorer

    scorer = Scorer(Model.load(model), horizon)
    with stage("Scoring"):
        found = scorer.score(Snapshot.of(file, mapping=mapping, patient_id=patient_id))
    # Notes come first, so that they are seen even if whatever reads stdout stops early.
    tell(*found.notes)
    if as_json:
        print_json({"predictions": found.table.to_pylist(), "notes": found.notes})
    else:
        _print_csv(found.table)


def _print_csv(table: "pa.Table") -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    from sitefit.wording import spreadsheet_safe
    from sitefit_agent.data.arrays import strings, with_nulls

    def safe(column: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(column.type):
            return column
        texts = [str(spreadsheet_safe(text)) for text in column.dictionary.to_pylist()]
        return with_nulls(strings(texts), np.array([not text for text in texts])).take(column.indices)

    print_file(",".join(table.column_names) + "\n")
    for batch in table.to_batches(1 << 20):
        cells = pa.Table.from_arrays([safe(column) for column in batch.columns], table.column_names)
        csv.write_csv(cells, sys.stdout.buffer, csv.WriteOptions(include_header=False))
