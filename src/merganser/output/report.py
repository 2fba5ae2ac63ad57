"""`report.html`: one page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style

from merganser import digits
from merganser.output import plots
from merganser.output.draws import nearest_copy, space_of
from merganser.output.plots.common import NothingToPlotError, truth_of
from merganser.output.result import Result

DOTS_PER_INCH = 100


def draw_all(result: Result) -> dict[str, bytes]:
    """Each plot that a result has the data for, as PNG, whatever the user's Matplotlib style."""
    images = {}
    with style.context("default"):
        for name in plots.__all__:
            with suppress(NothingToPlotError):
                figure, file = getattr(plots, name)(result), BytesIO()
                options = {"dpi": DOTS_PER_INCH, "pil_kwargs": {"compress_level": 3}}
                figure.savefig(file, format="png", metadata={"Software": None}, **options)
                images[name] = file.getvalue()
    return images


def report(result: Result, images: Mapping[str, bytes], title: str, settings: str) -> bytes:
    """The page. `title` names the data, and `settings` is the run's TOML."""
    pages = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    truth, ranks = truth_of(result), {}
    if truth and result.diagnostics:
        ranks = result.diagnostics["truth_rank"].to_series().dropna().to_dict()
    units = {}
    for each in space_of(result.posterior) if result.posterior else ():
        unit = {"Msun": "M☉", "1": ""}.get(each.unit, each.unit)
        units[each.name] = f"{unit}, {digits.modulo(each.period)}" if each.period else unit
        if each.name in truth:
            median = result.summary["parameters"][each.name]["median"]
            truth[each.name] = nearest_copy(truth[each.name], median, each.period)
    page = pages.get_template("report.html.jinja").render(
        title=title,
        summary=result.summary,
        mergers=result.mergers,
        images={name: b64encode(image).decode() for name, image in images.items()},
        truth=truth,
        ranks=ranks,
        settings=settings,
        units=units,
        digits=digits,
    )
    # A file's name may hold bytes that are not text.
    return page.encode(errors="replace")
