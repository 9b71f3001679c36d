"""Prints each case's cycles beside its limit, with build times and simulation speed.

    python benchmark/run.py [PREFIX...] [--stress | --place | --streams | --scaling | --growth
                                         | --hosts]
    python benchmark/run.py --page

Each option prints another table instead. With --record, the rows that were measured are also
stored, and written to docs/performance.md.

Exits with 1 if a result is wrong or a target is missed.
"""

from __future__ import annotations

import argparse
import sys

import cycles
import growth
import hosts
import place
import results
import scaling
import streams
import stress
from catalog import CASES

import ndpipe

OF_CASES = (stress, place)
WITHOUT_CASES = (streams, scaling, growth, hosts)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure the example kernels.")
    parser.add_argument("prefixes", nargs="*", help="run only these cases")
    parser.add_argument("--seed", type=int, default=1, help="of the input data")
    parser.add_argument(
        "--record", action="store_true", help="store the results, and update docs/performance.md"
    )
    tables = parser.add_mutually_exclusive_group()
    tables.add_argument(
        "--page", action="store_true", help="only write docs/performance.md from the stored results"
    )
    parser.set_defaults(table=cycles)
    for module in (*OF_CASES, *WITHOUT_CASES):
        flag, about = f"--{module.__name__}", module.__doc__.splitlines()[0]
        tables.add_argument(flag, dest="table", action="store_const", const=module, help=about)
    add = parser.add_argument_group("with --place").add_argument
    add("--jobs", type=int, metavar="N", help="placements at a time (default: 1)")
    add("--no-table", action="store_true", help="only place; a later run finds them in the cache")
    args = parser.parse_args()
    if args.prefixes and args.table in WITHOUT_CASES:
        parser.error(f"--{args.table.__name__} takes no cases")
    if args.table is not place and (args.jobs is not None or args.no_table):
        parser.error("--jobs and --no-table need --place")
    if args.jobs is not None and args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if args.page and args.prefixes:
        parser.error("--page takes no cases")
    if args.record and (args.table is stress or args.no_table or args.page):
        parser.error("--stress, --no-table and --page measure nothing to --record")
    if args.record and args.seed != 1:
        parser.error("--record needs the default --seed, which the stored results share")
    known = place.CASES if args.table is place else CASES
    for prefix in args.prefixes:
        if not any(name.startswith(prefix) for name in known):
            parser.error(f"no case begins with '{prefix}'; the cases are {', '.join(known)}")
    args.names = [name for name in known if name.startswith(tuple(args.prefixes or [""]))]
    return args


def verdicts_of(args: argparse.Namespace) -> list[str]:
    record = results.record if args.record else results.discard
    if args.table in WITHOUT_CASES:
        return args.table.table(args.seed, record)
    if args.table is stress:
        return stress.table(args.names, args.seed)
    if args.table is cycles:
        return cycles.table(args.names, args.seed, record)
    if args.no_table:
        return place.place_only(args.names, args.seed, args.jobs or 1)
    return place.table(args.names, args.seed, args.jobs or 1, record)


def main() -> int:
    args = parse()
    if args.page:
        results.write_page()
        return 0
    try:
        verdicts = verdicts_of(args)
    except ndpipe.Error as error:
        print(error, file=sys.stderr)
        return 1
    print(f"{verdicts.count('ok')} of {len(verdicts)} met")
    return 0 if set(verdicts) == {"ok"} else 1


if __name__ == "__main__":
    sys.exit(main())
