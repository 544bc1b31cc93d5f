"""`sitefit tsne`."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import Items, check_outputs, list_option, option, passed_on
from sitefit.cli.output import JsonFlag, print_json, print_table, tell
from sitefit_agent.cli.data_options import DataFile, MappingOption, RequiredOutcome, SeedOption


def tsne(
    context: typer.Context,
    file: DataFile,
    site_column: Annotated[str, option("COLUMN", "Says whose patient a row is.")],
    outcome: RequiredOutcome,
    features: Annotated[Items, list_option("A,B,…", "The columns on which patients are compared.")],
    out: Annotated[Path, option("FILE", "Where to save the picture: a .png or .svg.")],
    sites: Annotated[Items, list_option("S,T,…", "Up to six. By default, those with most cases.")] = "",
    most_cases: Annotated[int, typer.Option(metavar="N", help="Past this, a sample is drawn.")] = 3000,
    mapping: MappingOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Draw how the sites of a multi-centre file differ, as a t-SNE of patients with the outcome."""
    from sitefit.files import write_atomically
    from sitefit.reporting.formats import format_of
    from sitefit_agent.local import embedding

    check_outputs(out, inputs=[file, mapping])
    kind = format_of(out, ("png", "svg"))
    found = embedding.tsne(file, **passed_on(context, embedding.tsne))
    figure = found.figure
    write_atomically(out, figure.png() if kind == "png" else figure.svg().encode())
    tell(*found.notes)
    if as_json:
        print_json({"sites": found.sites, "simulated": found.simulated, "notes": found.notes})
    else:
        print(figure.title + (": SIMULATED DATA" if found.simulated else ""))
        print_table(figure.table.header, figure.table.rows)
        print(figure.table.note, flush=True)
    tell(f"Wrote {out}. Each point in it is a patient, so guard it as you do the data.")
