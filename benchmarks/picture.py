"""Runs the default campaign to its stop, and photographs the top of its report."""

import shutil
import sys
from pathlib import Path

from common import goalrun, scratch_campaign
from playwright.sync_api import sync_playwright

with scratch_campaign() as root, sync_playwright() as playwright:
    goalrun(root, "run")
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1080, "height": 960})
    page.goto(Path(goalrun(root, "report")[0]["path"]).as_uri())
    page.screenshot(path=sys.argv[1])
