"""Runs the default campaign for 400 trials, judges it, and photographs the top of its report."""

import shutil
import sys
from pathlib import Path

from common import goalrun, scratch_campaign
from playwright.sync_api import sync_playwright

with scratch_campaign() as root, sync_playwright() as playwright:
    goalrun(root, "run", "--trials", 400, "--no-early-stop")
    goalrun(root, "accept")
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1080, "height": 1015})
    page.goto(Path(goalrun(root, "report")[0]["path"]).as_uri())
    page.screenshot(path=sys.argv[1])
