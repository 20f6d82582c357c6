"""Reports as sentences, tables, charts, diagrams and lessons."""
