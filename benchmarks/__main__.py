"""Every speed figure, each beside its peer in the same run. Run nothing else meanwhile.

python -m benchmarks [PART...] [--quick] [--data FOLDER] [--chart FILE.svg]
"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.results import Result

PARTS = ["in_process", "paths", "start_up", "files", "serving"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="fewer shapes and rows")
    parser.add_argument(
        "--data", type=Path, help="a folder of real streams: NAME.csv.gz, with a label column"
    )
    parser.add_argument("--chart", type=Path, help="draw the rows that have another library as their peer")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    results = []
    for part in arguments.parts or PARTS:
        options = {"data": arguments.data} if part == "in_process" else {}
        for result in import_module(f"benchmarks.{part}").measure(arguments.quick, **options):
            print(result, flush=True)
            results.append(result)
    if arguments.chart:
        draw([result for result in results if result.target and result.target >= 2], arguments.chart)


def draw(results: list[Result], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.42 * len(results) + 1), layout="constrained")
    axes = figure.subplots()
    for row, result in enumerate(results):
        ratios = list(result.ratios.values())
        axes.barh(row, result.mean - 1, left=1, color="#9ec5e8", height=0.7, label="geometric mean")
        axes.plot(ratios, [row] * len(ratios), ".", color="#1f4e79", markersize=4, label="one shape")
        axes.text(max(ratios) * 1.15, row, f"{result.mean:.3g}x", va="center", fontsize=9)
    axes.set_yticks(range(len(results)), [f"{r.name}\nagainst {r.peer}" for r in results], fontsize=8)
    axes.set(
        xscale="log", xlim=(1, 4000), ylim=(len(results) - 0.5, -0.5), xlabel="times as fast as the peer"
    )
    handles = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    axes.legend(handles.values(), handles.keys(), loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
