"""How long reports take to open in Chromium: python -m benchmarks.opening REPORT.html..."""

from __future__ import annotations

import argparse
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from benchmarks.tables import show

_REPEATS = 3


def _seconds(browser: Browser, report: Path) -> tuple[float, float]:
    """Until the cohort's table is there, and from a click until a subject's pictures are."""
    with browser.new_context() as context:
        page, start = context.new_page(), time.perf_counter()
        page.goto(report.resolve().as_uri())
        page.locator("#table a").first.wait_for()
        opened = time.perf_counter()
        page.evaluate("document.querySelector('#table a').click()")
        page.locator(".viewer[aria-busy=false]").first.wait_for()
        return opened - start, time.perf_counter() - opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    rows: list[dict[str, Any]] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for report in parser.parse_args().reports:
            runs = [_seconds(browser, report) for _ in range(_REPEATS)]
            cohort, subject = map(statistics.median, zip(*runs, strict=True))
            size = report.stat().st_size / 1e6
            rows.append({"report": report.name, "MB": size, "cohort": cohort, "subject": subject})
    show(rows)


if __name__ == "__main__":
    main()
