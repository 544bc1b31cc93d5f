from .development import develop as develop
from .evaluation import evaluate as evaluate
from .prediction import predict as predict
