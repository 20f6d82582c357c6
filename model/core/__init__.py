"""What every other folder builds on: errors, units, records, terms, text and the catalog."""
