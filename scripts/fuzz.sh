#!/usr/bin/env bash
# The property tests with fresh examples (2,000 each unless given), within 8 GB and 30 minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
ulimit -d 8000000
FUZZ=${1:-2000} timeout 1800 pytest tests/test_fuzz.py tests/service/test_links.py "${@:2}"
