#!/usr/bin/env bash
# Installs the project from a `wheel` or from `git` into a clean environment, and uses it away from the checkout.
# `quick` installs the wheel alone, and borrows its dependencies from the current environment.
# Run it from an environment that has the dev extras, which drives the browser.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT

python -m venv --without-pip "$place/env"
install() { pip --python "$place/env/bin/python" install -q --no-compile -c "$root/requirements.txt" "$@"; }
if [ "${1:-wheel}" = git ]; then
  source="git+file://$root"
else
  pip wheel -q --no-deps -w "$place" "$root"
  source=$(echo "$place"/*.whl)
fi
if [ "${1:-wheel}" = quick ]; then
  packages='import site; print(site.getsitepackages()[0])'
  install --no-deps "$source"
  python -c "$packages" >"$("$place/env/bin/python" -c "$packages")/borrowed.pth"
else
  install "$source"
fi

(cd "$place" && env/bin/encoder-explorer run "我喜欢猫" --model tutorial | grep -F "tutorial: 4 layers, 8 heads, 6 tokens")
cd "$root"
python - "$place/env/bin/encoder-explorer" <<'PYTHON'
import sys

from playwright.sync_api import sync_playwright

from tests.live import CHROMIUM, Page, serving

with serving("--model", "tutorial", command=[sys.argv[1], "serve"]) as server, sync_playwright() as playwright:
    page = Page(playwright.chromium.launch(executable_path=CHROMIUM), server.url, locale="zh-CN").type("a cat")
    assert len(page.drawn("head")) == 4
    assert "hook(" in page.click("#tab-inside").text("#source")
    assert "16" in page.click("#tab-corpus").run_job("corpus-job").text("#corpus-summary")
    assert page.from_menu("course", "button >> nth=2").tab.locator("#lesson").is_visible()
    assert page.download("#download-report").stat().st_size > 1e6
    assert page.complaints == []
print("The installed page works.")
PYTHON
