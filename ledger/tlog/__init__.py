"""The formats of a transparency log. Nothing here knows of forecasts or does I/O."""
