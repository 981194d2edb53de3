#!/usr/bin/env bash
# Install the built wheel in a new environment, and use it outside the checkout: first with no
# extra, and then for the first tutorial. Run that tutorial on an install from git too.
# Needs the .venv of: python3 scripts/run.py setup
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

install() { env/bin/pip install --quiet --disable-pip-version-check "$@"; }
run_page() { MPLBACKEND=Agg env/bin/python -I "$root/scripts/run_page.py" "$root/$1"; }

"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
python3 -m venv env
wheel=$(echo dist/*.whl)
install "$wheel"
env/bin/python -I "$root/scripts/use_installed.py"
run_page README.md
install "${wheel}[plot]"
run_page docs/tutorials/dice.md

if [ -e "$root/.git" ]; then
    env/bin/pip uninstall --quiet --yes mlrpoly
    # Older releases of pip refuse a git URL that names no host.
    install "mlrpoly[plot] @ git+file://localhost$root"
    run_page docs/tutorials/dice.md
fi
