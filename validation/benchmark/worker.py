"""One round of contests, in a process of its own."""

import os

from validation.pages import Table


def run(one_core: bool, shrink: int, seconds: float) -> dict[str, Table]:
    """Confine the process to its cores before any library counts them."""
    if one_core:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import torch
    from tqdm import tqdm

    from validation.benchmark import contests

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    label = "one thread" if one_core else "all threads"
    with tqdm(desc=label, unit=" contests") as bar:
        results = contests.measure(shrink, seconds, lambda _: bar.update())
    tables = {label: list(contests.table(results, with_goals=one_core))}
    return tables | ({"one row": list(contests.one_row(5 * seconds))} if one_core else {})
