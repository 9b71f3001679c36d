"""Build options, spelled the same on the command line and in `ndpipe.build`."""

from ndpipe.options.parser import parse_options, split_options
from ndpipe.options.table import OPTIONS, options_help
from ndpipe.options.values import BUS_WIDTHS, LARGEST_CACHE, SLOWEST_CLOCK, BuildOptions, Limits

__all__ = [
    "BUS_WIDTHS",
    "LARGEST_CACHE",
    "OPTIONS",
    "SLOWEST_CLOCK",
    "BuildOptions",
    "Limits",
    "options_help",
    "parse_options",
    "split_options",
]
