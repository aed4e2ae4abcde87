"""Time what people meet first, with an empty compile cache, and compare it with another checkout."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from validation.pages import DOCS, markdown


class Job(NamedTuple):
    title: str
    call: str
    imports: str = ""  # These, and `import fyfp`, are not timed.
    is_repeated: bool = True  # Whether to time it again from the cache.


def _command(*words: str) -> str:
    return f"import fyfp.cli\nassert not fyfp.cli.main({list(words)})"


JOBS = {
    **{
        name: Job(f"The first batch of `{name}`", f"fyfp.get_loss({name!r}).value_and_grad(labels, theta)")
        for name in ("fy_logistic", "fp_logistic", "fy_sparsemax")
    },
    "vjp": Job(
        "The first `reference.cross_entropy.vjp`", "fyfp.reference.cross_entropy.vjp(1.0, theta, labels)"
    ),
    "certify": Job(
        "`certify` of PyTorch's cross-entropy",
        "assert fyfp.testing.certify(F.cross_entropy, 'cross_entropy', dtype='float32').passed",
        imports="import torch.nn.functional as F",
    ),
    "linear": Job(
        "`certify` of its `linear_cross_entropy`",
        "assert fyfp.testing.certify(F.linear_cross_entropy, 'linear_cross_entropy').passed",
        imports="import torch.nn.functional as F",
    ),
    "jax": Job(
        "`certify` of optax's cross-entropy",
        "assert fyfp.testing.certify(lambda x, y: f(x, y), 'cross_entropy', skip=['soft']).passed",
        imports="from optax import softmax_cross_entropy_with_integer_labels as f",
    ),
    "explore": Job("`fyfp explore`", _command("explore")),
    "validate": Job("`fyfp validate`", _command("validate"), is_repeated=False),
}

_SCRIPT = """
import os, pathlib, sys, time
import numpy as np, fyfp
{imports}
assert pathlib.Path(fyfp.__file__).is_relative_to(sys.argv[1]), fyfp.__file__
theta, labels = np.random.default_rng(0).normal(size=(1000, 100)), np.arange(1000) % 100
clocks = lambda: np.array([time.perf_counter(), sum(os.times()[:4])])
start = clocks()
{call}
np.savetxt("seconds", clocks() - start)
"""


class Seconds(NamedTuple):
    elapsed: float
    processor: float  # Of all its threads and processes. Other work on the machine moves this less.


def run(job: Job, checkout: Path, runs: int) -> list[Seconds]:
    """The times of a job in new processes that share one cache, which is empty at first."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": f"{folder}/cache"}
        command = [sys.executable, "-c", _SCRIPT.format(imports=job.imports, call=job.call), str(checkout)]
        for _ in range(runs):
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(
                    f"error: {job.title} failed in {checkout}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
                )
            found.append(Seconds(*map(float, Path(folder, "seconds").read_text().split())))
    return found


def table(names: Iterable[str], other: Path | None = None) -> Iterator[list[str]]:
    comparison = ["The other checkout", "Ratio", "Of processor time", "From the cache"] * bool(other)
    yield ["Job", "Empty cache", "From the cache", *comparison]
    for checkout in filter(None, (DOCS.parent, other)):
        compileall.compile_dir(checkout / "fyfp", quiet=2)  # As installing does.
    for job in (JOBS[name] for name in names):
        print(job.title, file=sys.stderr)
        cold, *warm = run(job, DOCS.parent, 1 + job.is_repeated)
        cells = [job.title, f"{cold.elapsed:.1f} s", f"{warm[0].elapsed:.1f} s" if warm else ""]
        if other:
            theirs, *their_warm = run(job, other, 1 + job.is_repeated)
            cells += [f"{theirs.elapsed:.1f} s", *(f"{a / b:.2f}" for a, b in zip(cold, theirs, strict=True))]
            cells += [f"{warm[0].elapsed / their_warm[0].elapsed:.2f}" if warm else ""]
        yield cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmark.cold", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--against", type=Path, metavar="DIR", help="another checkout, to time as well")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"there is no job {unknown[0]!r}: choose from {', '.join(JOBS)}")
    if arguments.against and not (arguments.against / "fyfp/__init__.py").is_file():
        parser.error(f"{arguments.against} is not a checkout: it has no fyfp/__init__.py")
    print(markdown(list(table(arguments.jobs or JOBS, arguments.against and arguments.against.resolve()))))


if __name__ == "__main__":
    main()
