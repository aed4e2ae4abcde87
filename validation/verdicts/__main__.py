"""Certify kernels with planted faults, and honest ones, on several seeds. Exit with 1 on a false verdict."""

import argparse
import sys
import time
from collections.abc import Mapping, Sequence

import torch

from validation.verdicts.entry import Entry
from validation.verdicts.formulas import FAULTY, SOUND
from validation.verdicts.honest import STOCK, UNPLANTED
from validation.verdicts.planted import PLANTED

# Each list has a column of the table. To add kernels, add a list.
LISTS: dict[str, Sequence[Entry]] = {
    "Planted faults caught": PLANTED,
    "Honest kernels passed": UNPLANTED,
    "Stock PyTorch passed": STOCK,
    "Faults in formulas caught": FAULTY,
    "Sound kernels of formulas passed": SOUND,
}


def study(lists: Mapping[str, Sequence[Entry]], seeds: range, longest: int | None = None) -> bool:
    """Print a row for each seed, and each false verdict as it comes. Return whether all were true."""
    print(f"| Seed | {' | '.join(lists)} | Most processor time |\n|{'---|' * (2 + len(lists))}", flush=True)
    are_all_true = True
    for seed in seeds:
        cells, seconds = [], {}
        for entries in lists.values():
            true = 0
            for entry in entries:
                start = time.process_time()
                true += _is_true(entry, seed, longest)
                seconds[entry.name] = time.process_time() - start
            cells.append(f"{true} of {len(entries)}")
            are_all_true &= true == len(entries)
        slowest = max(seconds, key=seconds.__getitem__)
        print(f"| {seed} | {' | '.join(cells)} | {seconds[slowest]:.0f} s: {slowest} |", flush=True)
    return are_all_true


def _is_true(entry: Entry, seed: int, longest: int | None) -> bool:
    how = {"max_classes": longest, "max_rows": longest} if longest and entry.is_honest else {}
    if complaint := entry.false_verdict(seed, **how):
        print(f"{entry.name}, on seed {seed}, is {complaint}\n", file=sys.stderr)
    return complaint is None


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.verdicts", description=__doc__)
    parser.add_argument("--seeds", type=int, default=12, metavar="N", help="how many to try (default: 12)")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N", help="where to start (default: 0)")
    parser.add_argument("--only", default="", metavar="TEXT", help="only kernels with this in their name")
    parser.add_argument("--formulas", action="store_true", help="only the losses that have no built-in name")
    parser.add_argument("--longest", type=int, metavar="N", help="give sound kernels no longer row or batch")
    arguments = parser.parse_args(argv)
    if arguments.seeds < 1 or arguments.first_seed < 0:
        parser.error("--seeds must be at least 1, and --first-seed at least 0")
    lists = {title: [x for x in entries if arguments.only in x.name] for title, entries in LISTS.items()}
    if arguments.formulas:
        lists = {title: entries for title, entries in lists.items() if "formulas" in title}
    if not any(lists.values()):
        parser.error(f"no kernel has {arguments.only!r} in its name")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    return 0 if study(lists, seeds, arguments.longest) else 1


if __name__ == "__main__":
    torch.set_num_threads(1)  # The arrays are small, and one thread sums in the same order on any machine.
    sys.exit(main())
