"""The coordinator: models, sites, studies and results. It never sees a patient."""
