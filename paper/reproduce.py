"""Run the paper's case studies I to VI, and draw our version of its figures 1 to 15."""

import argparse
from pathlib import Path

import classification
import regression
from cases import OPENML_IDS
from study import Study
from threadpoolctl import threadpool_limits

PARTS = {
    "basis": regression.basis,
    "case-1": regression.case_one,
    "runge": regression.runge,
    "iteration-time": regression.iteration_time,
    "case-2": regression.case_two,
    "airfoil": regression.airfoil,
    "shapes": classification.shapes,
    "peers": classification.peers,
    "noise": classification.noise,
    "banknote": classification.banknote,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for figures and tables")
    parser.add_argument(
        "--data", type=Path, help="folder with airfoil.csv and banknote.csv (default: OpenML)"
    )
    parser.add_argument("--quick", action="store_true", help="one seed, short axes, untuned peers")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="parts to run"
    )
    options = parser.parse_args(arguments)
    for name in OPENML_IDS:
        if options.data and name in options.only and not (options.data / f"{name}.csv").is_file():
            parser.error(f"--data: there is no {name}.csv in {options.data}")
    options.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for name in options.only:
            PARTS[name](Study(options.out, options.data, options.quick))


if __name__ == "__main__":
    main()
