"""The command line. Commands import their dependencies lazily, so that `--help` is fast."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from recarena.cli import adapters, cache, listings, results, runs
from recarena.errors import InputError, ModelFailure

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

app = typer.Typer(
    help="Fair, fast and reproducible leaderboards for recommender systems.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "run": runs.run_experiments,
    "compare": runs.compare_models,
    "inspect": runs.inspect_dataset,
    "report": results.report,
    "verify": results.verify,
    "export": results.export,
    "recommend": results.recommend,
    "fit": results.fit,
    "models": listings.list_models,
    "datasets": listings.list_datasets,
    "benchmarks": listings.list_benchmarks,
    "cache": cache.show_cache,
}
for command_name, command in COMMANDS.items():
    app.command(command_name)(command)
app.add_typer(adapters.app, name="adapter")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("recarena"))
        raise typer.Exit


@app.callback()
def _declare_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line, and turn expected errors into messages and exit codes."""
    # Imports allocate many objects but no garbage. At the default threshold, garbage collection
    # takes a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
    except (OSError, ModelFailure) as error:
        sys.exit(f"error: {error}")
    except SystemExit as system_exit:
        if system_exit.code == EXIT_INTERRUPTED:
            _exit_immediately()
        raise


def _exit_immediately() -> None:
    """Kill child processes and exit, without waiting for scoring threads or an installer."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    print("Stopped. Finished jobs are kept: run the command again to go on.", file=sys.stderr)
    os._exit(EXIT_INTERRUPTED)
