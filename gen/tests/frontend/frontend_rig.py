"""Ways to look at what the front end has made of a source."""

from ndpipe import tools
from ndpipe.frontend import parse
from ndpipe.frontend.calls import instructions


def optimise(text, passes):
    """Runs any of LLVM's passes, to see what survives them and that the reader takes the output."""
    return parse(tools.run("opt", "-S", f"-passes={passes}", input=text).stdout)


def all_instructions(module):
    return [each for function in module.functions.values() for each in instructions(function)]


def warning_heads(program):
    """The first line of each warning, without the source that it quotes."""
    return [warning.splitlines()[0] for warning in program.warnings]
