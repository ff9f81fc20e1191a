"""Each kind of file or frame, as a grid of headings and cells. Knows nothing of prices or forecasts."""
