"""The command line. Each command imports what it needs only when it runs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from distalign import __version__
from distalign.console import Console, printable
from distalign.errors import DistalignError
from distalign.settings import Settings, StackSettings

if TYPE_CHECKING:
    from distalign.pipeline.outcome import Outcome

Command = Callable[[argparse.Namespace, Console], "Mapping[str, Outcome]"]


def _demo(given: argparse.Namespace, console: Console) -> Mapping[str, Outcome]:
    from distalign.demo import demo

    return demo(given.output, console)


def _import(given: argparse.Namespace, console: Console) -> Mapping[str, Outcome]:
    from distalign.pipeline.importing import import_cohort

    return import_cohort(given.input, given.output, given.overwrite, console)


def _stack(given: argparse.Namespace, console: Console) -> Mapping[str, Outcome]:
    settings = StackSettings.of({name: getattr(given, name) for name in StackSettings.options()})
    from distalign.pipeline.stacking import stack_to_store

    return stack_to_store(given.input, given.output, settings, given.overwrite, console)


def _export(given: argparse.Namespace, console: Console) -> Mapping[str, Outcome]:
    from distalign.pipeline.exporting import export_results

    return export_results(given.input, given.output, given.format, console)


def _report(given: argparse.Namespace, console: Console) -> Mapping[str, Outcome]:
    from distalign.pipeline.reporting import write_report

    write_report(given.input, given.output)
    console.noted(f"report: {given.output}")
    return {}


def _add_settings(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    particular = parser.add_argument_group("settings of particular methods")
    for name, (option, default) in settings.options().items():
        how: dict[str, Any] = {"type": option.kind, "default": default, "metavar": "N"}
        if option.kind is bool:
            how = {"action": "store_true"}
        elif option.choices:
            how = {"type": str.lower, "default": default, "choices": option.choices}
        shown = "" if default is None or option.kind is bool else f" (default: {default})"
        methods = f"{', '.join(option.methods)}: " if option.methods else ""
        group = particular if option.methods else parser
        group.add_argument(f"--{name.replace('_', '-')}", help=methods + option.help + shown, **how)


def _add_store_output(parser: argparse.ArgumentParser, kind: str) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar=f"{kind}.zarr", help="a folder or URL"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="redo subjects that the output already holds"
    )


def _add_cluster(parser: argparse.ArgumentParser) -> None:
    where = parser.add_argument_group("on a Dask cluster").add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="such as tcp://127.0.0.1:8786")
    where.add_argument("--scheduler-file", metavar="FILE", help="the file that a scheduler wrote")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="distalign",
        description="Free-breathing 2D MR slices in, consistent 4D volumes out.",
        epilog="Exit status: 0 all done, 1 some subject failed, 2 wrong use. "
        "This is research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"distalign {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Command, verb: str, about: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        own.set_defaults(run=run, verb=verb, scheduler=None, scheduler_file=None)
        return own

    own = command("demo", _demo, "working on", "stack a small phantom cohort on a local cluster")
    own.add_argument("-o", "--output", default="distalign-demo", metavar="DIR")

    own = command("import", _import, "importing", "bring scanner files into a cohort store")
    own.add_argument("input", nargs="+", metavar="SOURCE", help="scanner files, or folders of them")
    _add_store_output(own, "cohort")
    _add_cluster(own)

    own = command("stack", _stack, "stacking", "stack each subject's slices into 4D volumes")
    own.add_argument("input", nargs="+", metavar="INPUT", help="a cohort store, or scanner files")
    _add_store_output(own, "results")
    _add_settings(own, StackSettings)
    _add_cluster(own)

    own = command("export", _export, "exporting", "write results as files for other programs")
    own.add_argument("input", metavar="results.zarr")
    own.add_argument("-o", "--output", required=True, metavar="DIR")
    own.add_argument("--format", type=str.lower, choices=["nifti"], default="nifti")
    _add_cluster(own)

    own = command("report", _report, "reporting", "write a results store's page of HTML")
    own.add_argument("input", metavar="results.zarr")
    own.add_argument("-o", "--output", required=True, metavar="report.html")
    _add_cluster(own)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command; return its exit status."""
    given = _parser().parse_args(arguments)
    try:
        with ExitStack() as stack:
            if given.scheduler or given.scheduler_file:
                from distalign.cluster.connect import joined

                stack.enter_context(joined(given.scheduler, given.scheduler_file))
            outcomes = given.run(given, stack.enter_context(Console(given.verb)))
    except (DistalignError, OSError) as error:
        print(*map(printable, f"distalign: {error}".splitlines()), sep="\n", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("distalign: interrupted; run the same command again to resume", file=sys.stderr)
        return 130
    return int(any(outcome.failed for outcome in outcomes.values()))
