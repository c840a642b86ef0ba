"""The manual's table of what works together, made by running the pairs."""

from . import cases
from .checks import KALMAN, is_sandwich


def _each(name, *values):
    return [(name, x) for key, x in cases.SETTINGS if key == name and (x in values or not values)]


# Each label's settings. A cell says what all of them do.
COLUMNS = {
    "`reduced`": _each("method", "reduced"),
    "`sketch`": _each("method", "sketch"),
    "gradient methods": [x for x in _each("method") if x[1] not in KALMAN],
    "`family`": _each("family"),
    "`alpha`": _each("alpha", "0.03", "auto"),
    "`l1_ratio`": _each("l1_ratio"),
    "`se`, `cluster`": [x for x in _each("se") + _each("cluster") if x not in cases.INERT],
    "`absorb`": _each("absorb"),
    "`group`": _each("group"),
    "forgetting": _each("forgetting") + _each("half_life", "200"),
    "`window`": _each("window", "180"),
}
ROWS = {label: x for label, x in COLUMNS.items() if x[0][0] != "method"} | {
    "weights": _each("weight"),
    "text, formulas": _each("text") + [x for x in _each("formula") if "|" not in x[1]],
    "several targets": _each("targets"),
    "sparse rows": _each("layout", "sparse"),
    "a stream": _each("route", "stream"),
    "resuming": _each("route", "resume"),
    "merging": _each("route", "merge"),
}


def _cell(ours, theirs, run):
    marks = set()
    for case in filter(None, (cases.join(x, y) for x in _parts(ours) for y in _parts(theirs))):
        result = run(case)
        if result is None:
            marks.add("no")
        elif is_sandwich(case) and case.get("route"):
            marks.add("lost")
        else:
            marks.add("exact" if result.fields.get("exact", True) else "≈")
    return "some" if len(marks) > 1 else marks.pop() if marks else "no"


def _parts(settings):
    """Each setting alone. The lasso comes with a given penalty too, as it then takes more."""
    with_alpha = [[x, ("alpha", "0.03")] for x in settings if x[0] == "l1_ratio"]
    return [[x] for x in settings] + with_alpha or [[]]


def markdown(run):
    """`run` gives a case's checked result, or None if it is refused."""
    columns = {"default": []} | COLUMNS
    lines = [["", *columns], ["---"] * (1 + len(columns))]
    for label, ours in ROWS.items():
        cells = ("" if ours is theirs else _cell(ours, theirs, run) for theirs in columns.values())
        lines.append([label, *cells])
    return "".join(f"| {' | '.join(line)} |\n".replace("  ", " ") for line in lines)
