#!/usr/bin/env bash
# Build the wheel, install it with no extra in a new environment, and use it there.
# Needs the .venv of: python3 scripts/run.py setup
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
python3 -m venv bare
bare/bin/pip install --quiet --disable-pip-version-check dist/*.whl
bare/bin/python -I "$root/scripts/use_installed.py"
