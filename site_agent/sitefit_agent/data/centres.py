"""Choosing among the sites of a multi-centre file."""

from collections.abc import Mapping, Sequence

from sitefit.errors import BadInput


def chosen_sites(
    sizes: Mapping[str, int], named: Sequence[str], where: str, *, usual: int, most: int
) -> list[str]:
    """The `named` sites, or else the `usual` number of the largest. The largest comes first."""
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    spellings = {name.casefold(): name for name in sizes} | {name: name for name in sizes}
    chosen = set() if named else {name for name in ranked[:usual] if sizes[name]}
    for name in named:
        if (found := spellings.get(name, spellings.get(name.casefold()))) is None:
            raise BadInput(f'{where} has no site "{name}". Its largest are: {", ".join(ranked[:20])}.')
        chosen.add(found)
    if not 2 <= len(chosen) <= most:
        raise BadInput(
            f"{where}: this takes 2 to {most} sites, not {len(chosen)}. "
            "Check --site-column, --outcome and --sites."
        )
    return [name for name in ranked if name in chosen]
