from pathlib import Path

from matplotlib.figure import Figure

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def panels(count, height=3.4, width=4):
    figure = Figure((width * count, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def save(figure, name):
    figure.savefig(IMAGES / name, dpi=90)
