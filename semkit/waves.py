"""Long-format data, made ready for growth() and the templates in one call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from semkit import templates
from semkit.data.columns import Columns
from semkit.data.files import DataLike, as_frame
from semkit.data.long import by_person, by_wave, grid_of
from semkit.errors import DataError, OptionError
from semkit.messages import listing
from semkit.options import one_of
from semkit.templates.arguments import names
from semkit.templates.shapes import UNTIMED


@dataclass(frozen=True, slots=True, eq=False)
class Waves:
    """Wide data, and the names of its columns as the templates take them."""

    data: pd.DataFrame  # A row per person, indexed by id
    processes: dict[str, list[str]]  # Each value's columns, wave by wave
    times: list[float] | list[str]  # The shared times, or the columns with each person's own
    covariates: list[str]
    time_varying: list[list[str]]
    aligned: bool  # Whether a wave is the same occasion for all, and not merely each person's k-th row

    @property
    def outcomes(self) -> list[str]:
        """The columns of the only value."""
        if len(self.processes) > 1:
            raise OptionError(
                f"There are several values, {listing(self.processes)}. Pick one from .processes, or pass "
                "them all to templates.parallel_curves()."
            )
        return next(iter(self.processes.values()))

    def latent_curve(self, **options: Any) -> str:
        """Return templates.latent_curve() for these columns, with any of its options.

        Where waves are not aligned, residual variances and time-varying effects are equal by default.
        """
        known: dict[str, Any] = {"covariates": self.covariates, "time_varying": self.time_varying}
        has_shared_times = not isinstance(self.times[0], str)
        is_spaced = has_shared_times and str(options.get("residuals")).lower() == "autocorrelated"
        if str(options.get("shape")).lower() not in UNTIMED or is_spaced:
            known["times"] = self.times
        if not self.aligned:
            known["residuals"] = "equal"
            known["time_varying_effects"] = "equal" if (known | options)["time_varying"] else "free"
        return templates.latent_curve(self.outcomes, **(known | options))


def from_long(
    data: DataLike,
    *,
    id: str,
    time: str,
    value: str | Sequence[str],
    covariates: Sequence[str] = (),
    time_varying: Sequence[str] = (),
    keep: Sequence[str] = (),
    wave: str | None = None,
    spacing: str | None = None,
) -> Waves:
    """Reshape data that have a row per person and time. A repeated column y becomes y_1, y_2, ...

    covariates: columns with one value a person, which predict the curve.
    time_varying: covariates with a value for each time.
    keep: other columns with one value a person, such as a group or a weight.
    wave: a column that says which occasion a row belongs to, where times vary around planned ones.
    spacing: 'shared' makes a wave of each distinct time; 'individual' keeps each person's own times.
        By default times are shared if that leaves the table of persons by times at least half full.
    """
    frame, values = as_frame(data), names("value", value, 1)
    constant, changing = names("covariates", covariates), names("time_varying", time_varying)
    personal, repeated = [*constant, *names("keep", keep)], [*values, *changing]
    roles = {
        "id": [id],
        "time": [time],
        "value": values,
        "covariates": constant,
        "time_varying": changing,
        "keep": personal[len(constant) :],
    }
    _refuse_repeats([name for option, own in roles.items() for name in names(option, own)])
    roles["wave"] = [] if wave is None else names("wave", [wave])
    places = {name: f"{option}=" for option, own in roles.items() for name in own}
    columns = Columns(frame.columns)
    columns.require(places)
    frame = frame[[columns[name] for name in places]].set_axis(list(places), axis=1)
    spacing = None if spacing is None else one_of("shared", "individual")("spacing", spacing)
    grid = grid_of(frame, id, time, wave, repeated, spacing)

    spread = repeated if grid.shared is not None else [*repeated, time]
    named = {name: [f"{name}_{k}" for k in range(1, grid.waves + 1)] for name in spread}
    wide = {
        new: part
        for name in spread
        for new, part in zip(named[name], by_wave(frame[name], grid), strict=True)
    }
    if taken := [name for name in personal if name in wide]:
        raise DataError(f"The column {taken[0]} has the name that a wave's column would get. Rename it.")
    return Waves(
        pd.DataFrame(wide | {name: by_person(frame[name], grid) for name in personal}),
        {name: named[name] for name in values},
        named[time] if grid.shared is None else grid.shared.tolist(),
        constant,
        [named[name] for name in changing],
        aligned=grid.shared is not None or wave is not None,
    )


def _refuse_repeats(columns: list[str]) -> None:
    for name, count in Counter(columns).items():
        if count > 1:
            raise OptionError(f"The column {name} is named more than once. Give each column one role.")
