"""JSON Schemas, as data."""
