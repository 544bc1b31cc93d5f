from .card import Card as Card
from .equation import build as build
from .importers.importer import import_model as import_model
from .manifest import Manifest as Manifest
from .model import Model as Model
from .preprocessing import Preprocessing as Preprocessing
