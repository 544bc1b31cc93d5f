"""Imports a model that another program saved. Each format has a reader, chosen by the file's ending."""

from sitefit.errors import BadInput
from sitefit.models.importers.request import ImportRequest
from sitefit.models.model import Model


def import_file(request: ImportRequest) -> Model:
    file, suffix = request.file, request.file.suffix.lower()
    if suffix == ".onnx":
        from sitefit.models.importers.onnx_file import import_onnx

        return import_onnx(request)
    if suffix in (".csv", ".tsv", ".txt"):
        from sitefit.models.importers.coefficients import import_coefficients

        return import_coefficients(request)
    if suffix == ".json" or file.is_dir():
        from sitefit.models.importers.ohdsi import import_ohdsi

        return import_ohdsi(request)
    if suffix in (".rds", ".rda", ".rdata"):
        raise BadInput(
            f"{file} is a saved R object, which may hold patients' rows. Load it in R, and write its "
            "equation with the function that `sitefit model r-script` prints."
        )
    if suffix in (".pkl", ".pickle", ".joblib", ".pt", ".pth"):
        raise BadInput(
            f"{file} is a saved Python object, and opening one runs its code. Load it yourself, in Python, "
            "and pass it to sitefit.models.import_model."
        )
    raise BadInput(
        f"{file} is of no kind that can be imported. Give an ONNX file (.onnx), a table of coefficients "
        "(.csv), or the folder of an OHDSI model."
    )
