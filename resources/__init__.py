"""The catalogs, examples and published measurements, read through importlib.resources."""
