"""Files: loading and saving, importers and exporters."""
