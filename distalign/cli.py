"""The command line."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any

from distalign import __version__
from distalign.console import Console, printable
from distalign.errors import DataError, DistalignError, RunError, UsageError
from distalign.verbs.table import VERBS
from distalign.verbs.verb import Outcomes, Verb

_POINT = re.compile(r"-[\d.e+-]+,[\d.,e+-]*")
_TLS = "a folder that `distalign certificates` wrote"


def _compute(given: argparse.Namespace) -> Outcomes:
    verb: Verb = given.verb
    values = {name: getattr(given, name) for name in verb.options()}
    with ExitStack() as stack:
        if given.scheduler or given.scheduler_file:
            from distalign.cluster.connect import joined
            from distalign.cluster.tls import security_from

            security = security_from(given.tls)
            stack.enter_context(joined(given.scheduler, given.scheduler_file, security))
        elif given.tls:
            raise UsageError("--tls has no effect without --scheduler or --scheduler-file")
        console = stack.enter_context(Console(verb.doing))
        return verb.run(given.input, given.output, values, console)


def _demo(given: argparse.Namespace) -> Outcomes:
    from distalign.demo import DEMOS

    with Console("working on") as console:
        return DEMOS[given.job](given.output, console)


def _cluster(given: argparse.Namespace) -> Outcomes:
    from distalign.cluster.serve import Layout, serve

    serve(Layout(**{field.name: getattr(given, field.name) for field in fields(Layout)}))
    return {}


def _certificates(given: argparse.Namespace) -> Outcomes:
    from distalign.cluster.tls import DAYS, FILES, write_certificates

    write_certificates(given.folder)
    print(f"wrote {', '.join(FILES)}, valid for {DAYS} days; keep key.pem secret", file=sys.stderr)
    return {}


def _add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--root",
        nargs="+",
        action="extend",
        required=True,
        metavar="PATH_OR_URL",
        help="where jobs may read and write",
    )
    for flag, kind, default, metavar, about in (
        ("--workers", int, None, "N", "worker processes, or 0 for none (default: fill the cores)"),
        ("--threads", int, 1, "N", "threads in each worker"),
        ("--adapt", int, None, "MAX", "follow the load, from --workers (or 0) up to MAX workers"),
        ("--host", str, "127.0.0.1", "HOST", "where to listen; beyond loopback it needs --tls"),
        ("--port", int, 8786, "N", "the port for --scheduler, or 0 for any"),
        ("--dashboard-port", int, 8787, "N", "the port for browsers"),
        ("--tls", str, None, "DIR", _TLS),
        ("--jobs", str, None, "DIR", "for job records (default: ~/.local/state/distalign/jobs)"),
        ("--scheduler-file", str, None, "FILE", "write the scheduler's address here"),
    ):
        shown = "" if default is None else f" (default: {default})"
        parser.add_argument(flag, type=kind, default=default, metavar=metavar, help=about + shown)


def _add_settings(parser: argparse.ArgumentParser, verb: Verb) -> None:
    particular = parser.add_argument_group("settings of particular methods")
    for name, (option, default) in verb.options().items():
        how: dict[str, Any] = {"type": option.kind, "default": default, "metavar": option.shown}
        if option.kind is bool:
            how = {"action": "store_true"}
        elif option.kind is Path:
            how = {"metavar": "PATH"}
        elif option.choices:
            how = {"type": str.lower, "default": default, "choices": option.choices}
        if option.many:
            how |= {"nargs": "+"} | ({"action": "extend"} if default is None else {})
        shown = "" if default is None or option.kind is bool else f" (default: {default})"
        methods = f"{', '.join(option.methods)}: " if option.methods else ""
        group = particular if option.methods else parser
        group.add_argument(f"--{name.replace('_', '-')}", help=methods + option.help + shown, **how)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="distalign",
        description="Free-breathing 2D MR slices in, consistent 4D volumes out.",
        epilog="Exit status: 0 all done, 1 some subject failed, 2 wrong use. "
        "This is research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"distalign {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, about: str, **defaults: Any) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        own.set_defaults(**defaults)
        return own

    own = add(
        "demo", "stack a phantom cohort, track a phantom's lesion, or fuse patches", run=_demo
    )
    own.add_argument("job", nargs="?", choices=("stack", "model", "fuse"), default="stack")
    own.add_argument("-o", "--output", default="distalign-demo", metavar="DIR")

    for name, verb in VERBS.items():
        own = add(name, verb.about, run=_compute, verb=verb)
        count: Any = "+" if verb.many else 1
        own.add_argument("input", nargs=count, metavar="INPUT", help=verb.reads)
        own.add_argument("-o", "--output", metavar=verb.writes, help="where to write")
        _add_settings(own, verb)
        remote = own.add_argument_group("on a Dask cluster")
        where = remote.add_mutually_exclusive_group()
        where.add_argument("--scheduler", metavar="ADDRESS", help="such as tcp://127.0.0.1:8786")
        where.add_argument("--scheduler-file", metavar="FILE", help="the file a scheduler wrote")
        remote.add_argument("--tls", metavar="DIR", help=_TLS)

    _add_layout(add("cluster", "start a Dask cluster whose dashboard takes jobs", run=_cluster))
    own = add("certificates", "make the TLS certificates for a cluster", run=_certificates)
    own.add_argument("folder", type=Path, metavar="DIR")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command; return its exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    # argparse would take a point such as -0.5,1 for an option, but not a word with a space in it.
    given = _parser().parse_args([f" {w}" if _POINT.fullmatch(w) else w for w in words])
    try:
        outcomes = given.run(given)
    except (DistalignError, OSError) as error:
        print(*map(printable, f"distalign: {error}".splitlines()), sep="\n", file=sys.stderr)
        return 1 if isinstance(error, RunError | DataError) else 2
    except KeyboardInterrupt:
        print("distalign: interrupted; run the same command again to resume", file=sys.stderr)
        return 130
    return int(any(outcome.failed for outcome in outcomes.values()))
