"""The command line, one file for each command. Heavy libraries load only when a command runs."""

import typer

from distsparse.cli.convert import convert
from distsparse.cli.doctor import doctor
from distsparse.cli.export import export
from distsparse.cli.fit import fit
from distsparse.cli.generate import generate
from distsparse.cli.inspect import inspect
from distsparse.cli.predict import predict

app = typer.Typer(
    help="Certified sparse linear models on threads, MPI and Dask.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (fit, predict, export, convert, generate, inspect, doctor):
    app.command()(command)


def main() -> None:
    app(prog_name="distsparse")
