"""What a command reads, and where its results go."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from countfit.cli.parameters import given_options
from countfit.cli.protection import protect_inputs
from countfit.errors import OptionError
from countfit.warning import warn

if TYPE_CHECKING:
    from countfit.api.fit import Fit


@dataclass(frozen=True)
class Job:
    """The values that commands share: the data, the form and place of the output, and the `options` of `cf.fit`."""

    data: str
    where: str | None
    sheet: str | None
    encoding: str | None
    as_json: bool
    as_csv: bool
    output: str | None
    scheduler: str | None
    options: dict[str, Any]

    @classmethod
    def of(cls, values: dict[str, Any], reads: Sequence[str] = (), writes: Sequence[str | None] = ()) -> "Job":
        """The job for a command's values, with further files that it `reads` and `writes`.

        Clashes are refused now, before any work is done.
        """
        own: dict[str, Any] = {field.name: values.get(field.name) for field in fields(cls) if field.name != "options"}
        job = cls(**own, options=given_options({name: values[name] for name in values.keys() - own.keys()}))
        if job.as_json and job.as_csv:
            raise OptionError("Give --json or --csv, not both.")
        if job.where is not None and {"strata", "fpc", "sampling_weights"} & job.options.keys():
            raise OptionError("--where would drop part of a survey's design. Give the condition as --subset.")
        protect_inputs([job.data, *reads], [path for path in (job.destination, *writes) if path is not None])
        return job

    @property
    def destination(self) -> str | None:
        """The path of the main output, or None for standard output."""
        return None if self.output == "-" else self.output

    @property
    def form(self) -> str:
        """The form of the output: "json", "csv" or "text"."""
        if self.as_json or self.as_csv:
            return "json" if self.as_json else "csv"
        return {".json": "json", ".csv": "csv"}.get(os.path.splitext(self.output or "")[1].lower(), "text")

    def rows(self, wanted: Iterable[str]) -> Any:
        """What to pass as `data`: where possible the path itself, so that a large file is streamed."""
        from countfit.cli.filtering import condition_names, filtered
        from countfit.data.inputs import as_data, as_table, file_table

        wanted = [*wanted, *condition_names(self.where, "--where")]
        is_pipe = self.data == "-" or (os.path.exists(self.data) and not os.path.isfile(self.data))
        is_path = self.sheet is None and (not is_pipe or os.path.isdir(self.data))
        if self.scheduler is not None:
            if self.where is not None or not is_path:
                raise OptionError("--scheduler takes whole files by name: no --where, --sheet or pipe. Leave one out.")
            from countfit.cli.scheduler import on_cluster

            return on_cluster(self.data, wanted, self.encoding, self.scheduler)
        if is_path and self.where is None:
            return self.data if self.encoding is None else as_data(self.data, lambda: wanted, self.encoding)
        if is_path:
            table = as_table(self.data, lambda: wanted, "--where", self.encoding)
        elif self.data == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise OptionError("DATA is -, but nothing is piped in. Pipe a file in, or give its name.")
        else:
            table = file_table(sys.stdin.buffer if self.data == "-" else self.data, wanted, self.sheet, self.encoding)
        return table if self.where is None else filtered(table, self.where, self.options.get("freq"))

    def rows_for(self, *formulas: str, columns: Sequence[str] = ()) -> Any:
        """The data, with the columns that these formulas and the options use, and any further `columns`."""
        from countfit.model.options import Options
        from countfit.model.specify import wanted_names

        options = Options.of(**self.options)
        return self.rows([*(name for formula in formulas for name in wanted_names(formula, options)), *columns])

    def fit(self, formula: str, columns: Sequence[str] = (), among: str | None = None) -> "Fit":
        """The fit, whose data also have any further `columns`, and those of the condition of --among."""
        from countfit.api.fit import fit
        from countfit.cli.filtering import condition_names

        columns = [*columns, *condition_names(among, "--among")]
        return fit(formula, self.rows_for(formula, columns=columns), encoding=self.encoding, **self.options)

    def fits(self, formulas: Sequence[str], families: Sequence[Any], columns: Sequence[str] = ()) -> list["Fit"]:
        """A fit for each formula and family. A single one of either goes with all of the other."""
        from countfit.api.fit import fit

        families = families or [None]
        count = max(len(formulas), len(families))
        if {len(formulas), len(families)} - {1, count}:
            raise OptionError("Give several formulas, or --family several times, or the same number of each.")
        rows = self.rows_for(*formulas, columns=columns)
        return [
            fit(formulas[j % len(formulas)], rows, families[j % len(families)], **self.options) for j in range(count)
        ]

    def saved_model(self, path: str, columns: Sequence[str] = ()) -> tuple["Fit", Any]:
        """The model in a file, and the data with the columns that it reads, and any further `columns`."""
        from countfit.api.loading import load_one
        from countfit.data.inputs import as_data

        fit = load_one(path)
        wanted = [*fit._estimate.design.spec.columns, *columns, *self.options.values()]
        data = as_data(self.rows(wanted), lambda: wanted)
        for note in data.details.notes():
            warn(note.message)
        return fit, data
