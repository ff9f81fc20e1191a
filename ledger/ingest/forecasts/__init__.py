"""A table of forecasts, as each model's rows in a study. `attempts.read_forecasts` is the way in."""
