"""A result's draws as a table."""

from pathlib import Path

from merganser.errors import InputError
from merganser.output.folder import new_file
from merganser.output.result import Result, load_result

COLUMNS = {"merganser": Result.to_dataframe, "ldc": Result.to_ldc}


def export(
    run: str | Path, out: str | Path, *, columns: str = "merganser", force: bool = False
) -> Result:
    """Write the draws of the result in the folder `run` as CSV, and return that result.

    Each row has the verdict, so that no copy of it can lose that.

    >>> export("runs/first", "catalogue.csv", columns="ldc")
    """
    if columns.lower() not in COLUMNS:
        raise InputError(f"--columns must be {' or '.join(COLUMNS)}, not {columns!r}.")
    result = load_result(run)
    table = COLUMNS[columns.lower()](result).assign(verdict=result.verdict)
    with new_file(Path(out), force) as file:
        table.to_csv(file, index=False)
    return result
