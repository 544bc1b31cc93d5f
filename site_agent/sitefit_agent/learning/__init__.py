"""Preprocess, train, adapt and resample: arrays in, arrays out."""
