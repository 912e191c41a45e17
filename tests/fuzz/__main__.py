"""The fuzzer's long run: python -m tests.fuzz --seeds 0:20000"""

import argparse
import sys
import time
from pathlib import Path

from tests.cuda import stand_in
from tests.fuzz.bugs import BUGS
from tests.fuzz.campaign import Campaign
from tests.fuzz.case import render
from tests.fuzz.crossing import Crossing


def seed_range(text):
    start, _, stop = text.partition(":")
    return range(int(start), int(stop or int(start) + 1))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seeds", type=seed_range, default=range(200), metavar="A[:B]")
    parser.add_argument(
        "--against-halide",
        action="store_true",
        help="leave the algorithms unscheduled, and run them on official Halide too",
    )
    parser.add_argument(
        "--hlpipe", action="store_true", help="send each case to official Halide, and from it"
    )
    parser.add_argument(
        "--shrinks", type=int, default=2, help="how many failures of each signature to shrink"
    )
    parser.add_argument(
        "--target", help="a device API to draw GPU schedules for, or a machine to emulate"
    )
    parser.add_argument("--autoscheduler", metavar="NAME", help="it writes the schedules")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="one of its parameters"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="where shrunk failures go")
    parser.add_argument("--plant", choices=BUGS, metavar="BUG", help="one of %(choices)s")
    parser.add_argument("--stand-in", action="store_true", help="interpret PTX, with no GPU")
    parser.add_argument("--show", action="store_true", help="print the programs and run nothing")
    parser.add_argument("programs", nargs="*", type=Path, help="saved programs to check again")
    options = parser.parse_args()

    def on_failure(failure):
        if options.save is None:
            print(failure.program(), flush=True)
            return
        options.save.mkdir(parents=True, exist_ok=True)
        (options.save / f"seed_{failure.seed}.py").write_text(failure.program())
        print(f"seed {failure.seed}: {failure.outcome.signature}", flush=True)

    prepare = stand_in.install if options.stand_in else BUGS.get(options.plant)
    parameters = dict(setting.split("=", 1) for setting in options.set)
    with (Crossing if options.hlpipe else Campaign)(
        options.against_halide, prepare, options.target, options.autoscheduler, **parameters
    ) as campaign:
        if options.show:
            print(*(render(campaign.draw(seed)) for seed in options.seeds), sep="\n")
            return 0
        if options.programs:
            outcomes = [campaign.check_program(path.read_text()) for path in options.programs]
            for path, outcome in zip(options.programs, outcomes, strict=True):
                print(f"{path}: {outcome.kind} {outcome.signature}\n{outcome.detail}".strip())
            return int(any(outcome.kind == "failed" for outcome in outcomes))
        start = time.perf_counter()
        report = campaign.run(options.seeds, options.shrinks, on_failure)
        print(f"{report}\n{time.perf_counter() - start:.0f} s")
        return int(bool(report.failed))


if __name__ == "__main__":
    sys.exit(main())
