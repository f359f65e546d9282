#!/usr/bin/python3
"""Holds a build to the public surface that fixtures/ records, and reports in TAP.

A fixture has one fact on each line. A fact that the build has lost is a break. One that it has
gained fails too, until --record adds it, since nothing else would guard it.
"""
import argparse
import pathlib
import sys
import tempfile

sys.dont_write_bytecode = True
import facts  # noqa: E402
import handles  # noqa: E402
from build import FIXTURES, Build, NotComparable  # noqa: E402

KINDS = {
    "symbols": facts.symbols,
    "layouts": facts.layouts,
    "commands": facts.commands,
    "configuration": facts.configuration,
    "proto": facts.proto,
    "metrics": facts.metrics,
}


def compare(kind, build, options):
    """Returns the lines of a complaint, if there is one."""
    path = FIXTURES / f"{kind}.txt"
    recorded = set(path.read_text().splitlines())
    found = set(KINDS[kind](build))
    lost, gained = sorted(recorded - found), sorted(found - recorded)
    if options.record_breaks or (options.record and not lost):
        path.write_text("".join(f"{fact}\n" for fact in sorted(found)))
        print(f"# {path.name}: {len(gained)} added, {len(lost)} removed")
        return []
    lines = [f"lost: {fact}" for fact in lost] + [f"new:  {fact}" for fact in gained]
    command = f"tests/surface/check.py {options.build}"
    if lost:
        lines += ["This breaks users of an earlier release. Put back what is lost.",
                  f"Only for what was never released: {command} --record-breaks"]
    elif gained:
        lines += [f"Nothing is broken. If this is meant to be public, run: {command} --record"]
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", metavar="BUILD_DIR")
    parser.add_argument("--record", action="store_true", help="add what is new to the fixtures")
    parser.add_argument("--record-breaks", action="store_true", help="and remove what is lost")
    options = parser.parse_args()

    kinds = [*KINDS, "handles"]
    print(f"1..{len(kinds)}")
    status = 0
    for number, kind in enumerate(kinds, 1):
        with tempfile.TemporaryDirectory() as work:
            build = Build(pathlib.Path(options.build).resolve(), pathlib.Path(work).resolve())
            try:
                lines = compare(kind, build, options) if kind in KINDS else handles.check(build)
            except NotComparable as reason:
                print(f"ok {number} - {kind} # SKIP {reason}")
                continue
            except RuntimeError as error:
                lines = str(error).splitlines()
        print(f"{'not ok' if lines else 'ok'} {number} - {kind}")
        for line in lines:
            print(f"# {line}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
