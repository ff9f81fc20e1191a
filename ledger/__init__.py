"""A signed log of protocols, forecasts and outcomes that a stranger can check."""
