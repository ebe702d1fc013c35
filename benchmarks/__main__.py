"""Run the benchmarks named on the command line, or all of them, and print Markdown tables."""

import importlib
import sys
import time
from pathlib import Path

VERDICTS = {True: "met", False: "**not met**", None: ""}


def main():
    found = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    if unknown := [name for name in sys.argv[1:] if name not in found]:
        return f"no benchmark is named {unknown[0]!r}: choose from {', '.join(found)}"
    all_met = True
    for name in sys.argv[1:] or found:
        start = time.perf_counter()
        module = importlib.import_module(f"benchmarks.bench_{name}")
        print(f"\n## {module.__doc__.splitlines()[0]}\n")
        print("| Figure | Measured | Target | |\n|---|---|---|---|")
        for figure in module.measure():
            cells = figure.name, figure.measured, figure.target, VERDICTS[figure.met]
            print(f"| {' | '.join(cells)} |", flush=True)
            all_met &= figure.met is None or bool(figure.met)
        print(f"\n`make bench ONLY={name}` took {time.perf_counter() - start:.0f} s.", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
