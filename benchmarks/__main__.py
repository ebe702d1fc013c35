"""Run the benchmarks named on the command line, or all of them, and print Markdown tables."""

import importlib
import sys
from pathlib import Path

VERDICTS = {True: "met", False: "**not met**", None: ""}


def main():
    found = sorted(path.stem for path in Path(__file__).parent.glob("bench_*.py"))
    all_met = True
    for name in [f"bench_{name}" for name in sys.argv[1:]] or found:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {module.__doc__.splitlines()[0]}\n")
        print("| Figure | Measured | Target | |\n|---|---|---|---|")
        for figure in module.measure():
            cells = figure.name, figure.measured, figure.target, VERDICTS[figure.met]
            print(f"| {' | '.join(cells)} |", flush=True)
            all_met &= figure.met is None or bool(figure.met)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
