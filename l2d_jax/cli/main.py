"""The `l2d` command. NumPy and JAX are imported only once the flags have been read."""

import gc
import io
import logging
import sys
import textwrap
from collections.abc import Sequence

from absl import flags

from l2d_jax.cli import study
from l2d_jax.cli.commands import COMMANDS, Flag, Values, with_layout
from l2d_jax.errors import L2DError, look_up, require

_HELP = {"-h", "--help"}


def console() -> None:
    """`main` in a process of its own, where it may tune the garbage collector."""
    gc.set_threshold(100_000)  # importing and tracing make many objects and little garbage
    main()
    gc.freeze()  # spares a last search of them all at exit


def main(argv: Sequence[str] | None = None) -> None:
    log = logging.getLogger("l2d_jax")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe would get a code page
        sys.stdout.reconfigure(encoding="utf-8")
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        _dispatch(arguments)
    except (L2DError, flags.Error, OSError) as error:
        sys.exit(f"l2d: {error}")
    except KeyboardInterrupt:
        resumes = " Run the same command again to resume." if arguments[:1] == ["run"] else ""
        print(f"l2d: interrupted.{resumes}", file=sys.stderr)
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    name, *rest = arguments or ["help"]
    if name in {"help", *_HELP}:
        print(_command_help(rest[0]) if rest else _overview())
    elif _HELP & set(rest):
        print(_command_help(name))
    elif name == "run":
        rest, overrides = study.take_overrides(rest)
        study.run(_parse(name, study.FLAGS, rest), overrides)
    else:
        require(
            name in COMMANDS,
            f"Expected a command first, but got {name}. Choose from: run, {', '.join(COMMANDS)}.",
        )
        command = COMMANDS[name]
        values = _parse(name, command.flags | command.layout, rest, command.operands)
        for flag in command.required:
            require(flag in values, f"{name} needs --{flag}. {command.flags[flag].help}")
        from l2d_jax.files import cache_folder, local_path
        from l2d_jax.training.compilation import cache_compilations

        for flag in values.keys() & {"model", "out"}:  # now, and not when the work is done
            local_path(values[flag])
            is_a_table = flag == "out" and "verbatim" in command.flags
            require(
                values[flag] != "-" or is_a_table, f"--{flag} is a folder, so it cannot be standard output."
            )
        cache_compilations(cache_folder() / "compiled")
        command.call(with_layout(values))


def _parse(name: str, known: dict[str, Flag], arguments: list[str], operands: str = "") -> Values:
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for flag, (kind, text) in known.items():
        getattr(flags, f"DEFINE_{kind}")(flag, None, text, flag_values=values)
    _, *words = values(["l2d", *arguments])
    require(operands or not words, f"{' '.join(words)} belongs to no flag. See l2d {name} --help.")
    given = {flag: values[flag].value for flag in known if values[flag].value is not None}
    for flag, value in given.items():
        require(value != "" and values[flag].present <= 1, f"Give --{flag} once, and with a value.")
    return given | ({operands: words} if operands else {})


def _overview() -> str:
    purposes = {"run": study.PURPOSE} | {name: command.purpose for name, command in COMMANDS.items()}
    commands, more = f"Commands:\n{_listing(purposes)}", "l2d COMMAND --help lists the flags."
    return "\n\n".join(["l2d: learning to defer in JAX.", commands, more, study.configs()])


def _command_help(name: str) -> str:
    def listed(known: dict[str, Flag]) -> str:
        return _listing({f"--{flag}": about.help for flag, about in known.items()})

    if name == "run":
        return f"{study.USAGE}\nFlags:\n{listed(study.FLAGS)}\n\n{study.configs()}"
    command = look_up(COMMANDS, name, "command")
    operands = [command.operands.upper().removesuffix("S") + "..."] if command.operands else []
    usage = " ".join([f"l2d {name}", *operands, *(f"--{flag}=..." for flag in command.required), "[flags]"])
    sections = [usage, command.purpose, f"Flags:\n{listed(command.flags)}"]
    if command.layout:
        sections.append(f"For files in another layout:\n{listed(command.layout)}")
    return "\n\n".join(sections)


def _listing(entries: dict[str, str]) -> str:
    indent = max(map(len, entries), default=0) + 4
    return "\n".join(
        textwrap.fill(text, 100, initial_indent=f"  {name}".ljust(indent), subsequent_indent=" " * indent)
        for name, text in entries.items()
    )
