"""Runs once, after whichever algorithms were chosen, and adds up their parts."""

from volume import MONTHS, OUTPUTS, load, save

trends, seasons = load("trend"), load("seasonal")
forecasts = {}
for name, parts in load("series").items():
    level = trends.get(name, [parts["level"][-1]] * MONTHS)
    season = seasons.get(name, [0] * MONTHS)
    forecasts[name] = [round(sum(pair), 2) for pair in zip(level, season, strict=True)]
save("forecasts", forecasts, OUTPUTS)
