"""The root of the command line. A command's module is imported only when that command runs."""

import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gaitway_models.errors import GaitwayError

# Each command is a module of this package with a Typer `app`.
COMMANDS = (
    "serve", "worker", "doctor", "study", "key", "participant", "enroll", "enrollment", "search", "verify", "job",
    "calibrate", "export", "audit", "backup", "restore", "extract", "embed", "data", "train", "evaluate", "model",
)  # fmt: skip


class LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module_app = import_module(f"gaitway.cli.{cmd_name}").app
        module_app._add_completion = False
        command = typer.main.get_command(module_app)
        command.name = cmd_name
        return command


app = typer.Typer(cls=LazyCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("gaitway"))
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Gait retrieval for research labs."""


def main() -> None:
    try:
        app(prog_name="gaitway")
    except (GaitwayError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
