"""The layout of `--help`: what a command requires, its own options, then shared ones under headings."""

import re
from typing import Any

from typer.core import TyperCommand

_PUBLISHED = "For the published model (see --model)"
_FIRST = ["Required", "Options"]
# By the names of the commands' parameters, in the order of the page.
_HEADINGS = {
    "Sample sheet": "samples sample_column",
    "Comparison": "by covariates categorical baseline keep_flagged",
    "Cell types": "reference refine fit_cell_types merge",
    "Estimates": "method constraint",
    "Intervals and detection limits": "model alpha beta mixtures truth",
    "Reading the input": "scale mask layer manifest scheduler coordinates min_depth",
    _PUBLISHED: "precision donor_precision concentration n semiparametric exact step",
    "General": "force rng seed threads help",
}
_HEADING_OF = {name: heading for heading, names in _HEADINGS.items() for name in names.split()}
_WIDEST_NAME = 24


class GroupedHelp(TyperCommand):
    """`Any` is click's, which newer releases of typer keep private."""

    def _heading(self, parameter: Any) -> str:
        if parameter.required:
            return "Required"
        heading = _HEADING_OF.get(parameter.name, "Options")
        is_about_errors = heading in (_PUBLISHED, _HEADING_OF["model"])
        has_models = any(each.name == "model" for each in self.params)
        return "Options" if is_about_errors and not has_models else heading

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = [
            f"{each.metavar}" if each.param_type_name == "argument" else f"{each.opts[-1]} {each.metavar}"
            for each in self.params
            if each.required or each.param_type_name == "argument"
        ]
        return [*pieces, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in [*_FIRST, *_HEADINGS]}
        for each in self.get_params(ctx):
            if each.param_type_name == "argument":
                text = getattr(each, "help", None) or ""  # Older typer loses it under newer click.
                sections[self._heading(each)].append((f"{each.metavar}", text))
            elif record := each.get_help_record(ctx):
                text = re.sub(r"\s+\\?\[", " [", record[1]).removesuffix(" [required]")
                sections[self._heading(each)].append((record[0], text))
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=_WIDEST_NAME)
