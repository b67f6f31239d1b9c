"""What a stage is, and the table that is handed from one stage to the next."""

from typing import Any, ClassVar

from rgdfast._checks import Array
from rgdfast._data.table import Table, precision_for
from rgdfast._errors import InputError
from rgdfast._io.holding import held_if_costly
from rgdfast._prepare.census import Census
from rgdfast._prepare.match import Match
from rgdfast._prepare.options import Options
from rgdfast._prepare.row_factors import factors_for, sizes_of_table
from rgdfast._prepare.standardised import Columns, Standardised
from rgdfast._prepare.sweep import Sweep
from rgdfast._runtime.context import Context

NO_STEPS = Sweep()
PLACES = {step: place for place, step in enumerate(Sweep._fields)}


class Stage:
    """One step from raw rows towards the matrix that is solved. Subclasses are frozen dataclasses.

    A fitted stage's vectors have an entry for each raw column, as the model's attributes do.
    """

    saved_as: ClassVar[str]  # its record's name in a file, if a model can hold it
    learns: ClassVar[bool] = False  # whether `fitted` reads the rows, so that no stream can take it

    def fitted(self, data: "Staged") -> "Stage":
        """The stage that the model keeps. It may be of another class."""
        return self

    def applied(self, data: "Staged") -> "Staged":
        """Reads nothing. It is called only on what `fitted` gave."""
        raise NotImplementedError

    def fitted_and_applied(self, data: "Staged") -> tuple["Stage", "Staged"]:
        fitted = self.fitted(data)
        return fitted, fitted.applied(data)

    def for_columns(self, match: Match) -> "Stage":
        """For the columns that another table shares with the model, in that table's order."""
        if match.flipped.any():
            raise InputError(
                f"{match.flipped.sum():,} variants count the other allele, and cannot be flipped "
                "for a model that normalises, takes logarithms or clips.",
                kind="mismatch",
            )
        return self

    def needs(self, wanted: Array | None) -> Array | None:
        """The raw columns that these columns of its result depend on. None is all."""
        return wanted

    def undone(self, rows: Array) -> Array:
        """As far as it can be. The rows may be overwritten."""
        return rows

    def attributes(self) -> dict[str, Array]:
        """What the model shows of it."""
        return {}


class Staged:
    """A table after some stages: a base, and the steps since, which wait to run as one sweep."""

    sweep = NO_STEPS  # from the base
    taken = NO_STEPS  # from the raw table
    uncut: Columns | None = None  # if a fit has clipped the columns: their statistics before that
    census: Census | None = None  # of the raw table, if the median took one
    sizes: Array | None = None  # the base's rows' sums or lengths, once a pass has found them all
    _last_place = -1  # of the steps that wait
    _table: Table | None = None
    _statistics: Standardised | None = None

    def __init__(self, raw: Table, options: Options, context: Context) -> None:
        self.raw = self.base = raw
        self.context = context
        self.options = options  # what is left for the last stage to do
        self.raw_missing = self._missing = options.missing  # as the raw table and the base store it

    def changed(self, **fields: Any) -> "Staged":
        """A copy, with no view or statistics cached."""
        other = object.__new__(Staged)
        other.__dict__ = self.__dict__ | {"_table": None, "_statistics": None} | fields
        return other

    def then(self, **steps: Any) -> "Staged":
        """With more of `Sweep`'s steps, in its order. If they can, they join those that wait."""
        places = [PLACES[step] for step in steps]
        data = self if places[0] > self._last_place else self.over(self.table)
        sweep, options = data.sweep._replace(**steps), data.options
        taken = sweep if data.taken is data.sweep else data.taken._replace(**steps)
        if options.missing is not None:
            options = options._replace(missing=sweep.missing_after(options.missing))
        return data.changed(sweep=sweep, taken=taken, options=options, _last_place=places[-1])

    def over(self, table: Table, **steps: Any) -> "Staged":
        """With `table` in place of `self.table`: a copy of it, or a view that takes these steps."""
        taken, missing = self.taken._replace(**steps), self.options.missing
        return self.changed(
            base=table, sweep=NO_STEPS, taken=taken, _missing=missing, sizes=None, _last_place=-1
        )

    @property
    def table(self) -> Table:
        """A lazy view, to be read along its cheap axis."""
        if self.sweep is NO_STEPS:
            return self.base
        if self._table is None:
            factors = self._row_factors(both_axes=False)
            self._table = self.sweep.over(self.base, self._missing, factors)
        return self._table

    @property
    def statistics(self) -> Standardised:
        """Its `measure()` gives the columns' moments and gaps, from one pass for all who ask."""
        if self._statistics is None:
            precision = precision_for(self.raw.dtype)
            self._statistics = Standardised(self.table, self.options, precision, self.context)
        return self._statistics

    def held(self) -> "Staged":
        """To be read many times, and along either axis: in memory, if that is worth it."""
        base, features = self.base, self.sweep.features
        if self.sweep is NO_STEPS:
            is_packed_here = base.access.is_packed and not base.access.is_remote
            return self.over(held_if_costly(base, self.context)) if is_packed_here else self
        is_wide = (base.shape[1] if features is None else len(features)) > base.shape[0]
        table = self.sweep.over(base, self._missing, self._row_factors(both_axes=is_wide))
        return self.over(table.held(self.context))

    def _row_factors(self, both_axes: bool) -> Array | None:
        """A block of columns holds no whole row, so reading those takes a pass first."""
        normalize, reads_columns = self.sweep.normalize, both_axes or self.base.access.axis == 1
        if normalize is None:
            return None
        if reads_columns and self.sizes is None:
            self.sizes = sizes_of_table(self.base, normalize, self._missing, self.context)
        return None if self.sizes is None else factors_for(self.sizes, normalize)
