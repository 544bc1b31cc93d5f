"""Published models that come with sitefit. Each is an equation file in this folder, built like any other."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sitefit.domain.feature import Feature
from sitefit.domain.schema import copied
from sitefit.errors import BadInput
from sitefit.models.card import Card
from sitefit.models.equation import build
from sitefit.models.manifest import Output
from sitefit.models.model import Model

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Entry:
    """A model as the catalogue lists it. `file` is its equation, to copy and change."""

    name: str
    purpose: str
    citation: str
    outcome: str
    output: Output
    threshold: float
    features: tuple[Feature, ...]
    card: Card
    digest: str
    file: str


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def equation_file(name: str) -> Path:
    if name.lower() not in names():
        raise BadInput(f'The catalogue has no model "{name}". It has {", ".join(names())}.')
    return FOLDER / f"{name.lower()}.toml"


def model(name: str) -> Model:
    return _built(equation_file(name))


def entries() -> list[Entry]:
    return [_entry(model(name)) for name in names()]


_built = cache(build)


def _entry(built: Model) -> Entry:
    card = built.manifest.card
    citation, file = card.provenance.partition("\n")[0], str(equation_file(built.name))
    return copied(Entry, built, card=card, purpose=card.purpose, citation=citation, file=file)
