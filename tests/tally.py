"""Adds up JUnit reports into the last line of ./dev test: "N passed, N failed"."""

import argparse
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def verdicts(report: Path) -> list[str]:
    if not report.exists():
        print(f"{report} is missing: its tests never finished")
        return ["failed"]
    return ["failed" if case.find("failure") is not None or case.find("error") is not None
            else "skipped" if case.find("skipped") is not None
            else "passed"
            for case in ElementTree.parse(report).iter("testcase")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strict", action="store_true", help="a skipped test has failed")
    parser.add_argument("reports", type=Path, nargs="+")
    options = parser.parse_args()
    counts = Counter(verdict for report in options.reports for verdict in verdicts(report))
    if counts["skipped"] and options.strict:
        print(f"{counts['skipped']} skipped, which counts as failed")
        counts["failed"] += counts["skipped"]
    elif counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
