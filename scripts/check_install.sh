#!/usr/bin/env bash
# Installs the project from a `wheel` or from `git` into a clean environment, and uses it away from the checkout.
# `quick` installs it both ways, and borrows the dependencies from the current environment.
# From git it is the last commit that is installed. Run this with the dev extras, which drive the browser.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT

mode=${1:-wheel}
case $mode in
  wheel | git) ways=("$mode") ;;
  quick) ways=(wheel git) ;;
  *) echo "Usage: $0 [wheel|git|quick]" >&2 && exit 2 ;;
esac

for way in "${ways[@]}"; do
  python -m venv --without-pip "$place/$way"
  install=(pip --python "$place/$way/bin/python" install -q --no-compile -c "$root/requirements.txt")
  if [ "$way" = git ]; then
    source="git+file://$root"
  else
    pip wheel -q --no-deps -w "$place" "$root"
    source=$(echo "$place"/*.whl)
  fi
  if [ "$mode" = quick ]; then
    "${install[@]}" --no-deps "$source"
    packages='import site; print(site.getsitepackages()[0])'
    python -c "$packages" >"$("$place/$way/bin/python" -c "$packages")/borrowed.pth"
  else
    "${install[@]}" "$source"
  fi
done

cd "$root"
python - "$place" "${ways[@]}" <<'PYTHON'
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.live import CHROMIUM, CHROMIUM_FLAGS, Page, serving

place, *ways = sys.argv[1:]
HUB_MODEL = "google/bert_uncased_L-2_H-128_A-2"
WHERE = "from importlib.util import find_spec; print(find_spec('encoder').origin)"

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)
    for way in ways:
        programs = Path(place, way, "bin")
        found = subprocess.check_output([programs / "python", "-c", WHERE], cwd=place, text=True)
        assert Path(found.strip()).resolve().is_relative_to(programs.parent.resolve()), found  # and not the checkout
        with serving("--model", HUB_MODEL, "--model", "tutorial", command=[programs / "encoder-explorer", "serve"]) as server:
            page = Page(browser, server.url, locale="zh-CN").type("a cat [MASK]")
            page.tab.wait_for_selector("#predictions .guess", timeout=120_000)  # the tutorial's encoder has no head
            page.type("a cat")
            assert len(page.drawn("head")) == 4
            assert page.from_menu("course", "button >> nth=2").tab.locator("#lesson").is_visible()
            assert "2 /" in page.click("#next-step").text("#lesson .heading")
            if way == ways[0]:  # the rest of what is read from the package: its source, its samples and its scripts
                assert "hook(" in page.click("#close-lesson").click("#tab-inside").text("#source")
                assert "16" in page.click("#tab-corpus").run_job("corpus-job").text("#corpus-summary")
                assert page.download("#download-report").stat().st_size > 1e6
            assert page.complaints == []
            page.context.close()
        print(f"Installed from {way}, the page opens on a hub model, and the course starts.")
PYTHON
