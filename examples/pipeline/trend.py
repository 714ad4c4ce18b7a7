"""Carries each series' level a year ahead, along the line of its last three years."""

from statistics import linear_regression

from volume import MONTHS, load, save

needs = load("needs")
ahead = {}
for name, parts in load("series").items():
    if "trend" in needs[name]:
        recent = parts["level"][-3 * MONTHS :]
        slope = linear_regression(range(len(recent)), recent).slope
        # The level ends half a year before the series does.
        ahead[name] = [recent[-1] + slope * (MONTHS // 2 + 1 + month) for month in range(MONTHS)]
save("trend", ahead)
