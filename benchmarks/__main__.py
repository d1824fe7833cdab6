"""Every speed figure, each beside its peer in the same run. Run nothing else meanwhile.

python -m benchmarks [PART...] [--quick] [--data FOLDER]
"""

import argparse
from importlib import import_module
from pathlib import Path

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
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    for part in arguments.parts or PARTS:
        options = {"data": arguments.data} if part == "in_process" else {}
        for result in import_module(f"benchmarks.{part}").measure(arguments.quick, **options):
            print(result, flush=True)


if __name__ == "__main__":
    main()
