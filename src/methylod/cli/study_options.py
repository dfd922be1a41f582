"""The options of a comparison, which `compare`, `ewas` and `run --by` share."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Annotated, TypedDict

from typer import Option

from methylod.cli.arguments import comma_separated
from methylod.cli.option_groups import Group

By = Annotated[
    str, Option(metavar="COLUMN", help="The sheet's column to test: groups, or numbers such as age.")
]
KeepFlagged = Annotated[
    bool, Option("--keep-flagged", help="Also use samples that qc.csv flags, such as for a poor fit.")
]


class Keywords(TypedDict):
    covariates: list[str]
    categorical: list[str]
    baseline: str | None
    keep_flagged: bool


@dataclass
class Adjusting(Group):
    covariates: Annotated[
        list[str] | None,
        Option(
            "--covariates", "--covariate", metavar="COLUMN,...", help="Columns to adjust for, as in age,sex."
        ),
    ] = None
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COLUMN,...", help="Columns whose numbers name groups, such as plates."),
    ] = None
    baseline: Annotated[
        str | None,
        Option(
            metavar="GROUP", help="The group to compare with. [default: one named like control, or the first]"
        ),
    ] = None
    keep_flagged: KeepFlagged = False

    def keywords(self, columns: Container[str]) -> Keywords:
        """For `ml.tl.compare`. Lists are split at commas, unless the text is one of the sheet's `columns`."""

        def split(texts: list[str] | None) -> list[str]:
            return [
                name
                for text in texts or []
                for name in ([text] if text in columns else comma_separated([text]))
            ]

        return Keywords(
            covariates=split(self.covariates),
            categorical=split(self.categorical),
            baseline=self.baseline,
            keep_flagged=self.keep_flagged,
        )
