"""How a run ends: with one message and no traceback."""

import os
import re
import sys
import warnings
from collections.abc import Iterable
from typing import Any, NoReturn

import click

from countfit.errors import CountfitError
from countfit.labels import printable

BAD_INPUT = 2
# What a shell reports for a program that SIGINT or SIGPIPE has ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *arguments: Any, **settings: Any) -> NoReturn:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *place: say(f"Warning: {message}")
                # Wildcards in a formula are not file names, which click would take them for on Windows.
                settings |= {"standalone_mode": False, "windows_expand_args": False}
                sys.exit(super().main(*arguments, **settings))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
        except click.UsageError as error:
            hint = f" See {error.ctx.command_path} --help." if error.ctx else ""
            say(f"Error: {' '.join(error.format_message().split())}{hint}")
        except (click.Abort, KeyboardInterrupt):
            say("Interrupted.")
            sys.exit(INTERRUPTED)
        except CountfitError as error:
            say(f"Error: {error}")
        except MemoryError:
            say("Error: There isn't enough memory. Use fewer rows or terms, or give the data as a Parquet file.")
        except OSError as error:
            _discard_output()
            say(f"Error: Reading or writing failed ({error.strerror or error}).")
        sys.exit(BAD_INPUT)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(PIPE_CLOSED)
        except CountfitError as error:
            command = self.commands[ctx.invoked_subcommand or ""]
            flags = [flag for parameter in command.params for flag in parameter.opts]
            raise CountfitError(_with_flags(str(error), flags)) from error


def say(message: str) -> None:
    """One line on standard error."""
    click.echo(printable(message), err=True)


def _with_flags(message: str, flags: Iterable[str]) -> str:
    """The library's advice, such as family="negbin", as it is typed here."""
    known = set(flags)

    def respelled(match: re.Match[str]) -> str:
        flag = "--" + match["name"].replace("_", "-")
        return match[0] if flag not in known else flag + (f" {match['value']}" if match["value"] else "")

    message = message.replace("`sheet`", "--sheet")
    return re.sub(r"""(?<!\S)(?P<name>[a-z_]+)=(?:["'](?P<value>[\w-]+)["']|(?=[\s.,;]|$))""", respelled, message)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
