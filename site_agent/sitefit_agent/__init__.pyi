from .development import develop as develop
