#!/usr/bin/env bash
# Run the tests on the installed wheel, with each direct dependency at its lowest allowed version.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv env
env/bin/pip install --quiet --disable-pip-version-check uv
env/bin/uv pip install --quiet --python env/bin/python --resolution lowest-direct \
    --requirements "$root/pyproject.toml" --extra dev
env/bin/uv build --quiet --wheel --out-dir dist "$root"
env/bin/uv pip install --quiet --python env/bin/python --no-deps dist/*.whl

# A copy without the package's source, so that only the wheel can be imported.
mkdir copy
cp -r "$root"/{tests,docs,examples,scripts,README.md,CHANGELOG.md,conftest.py,pyproject.toml} copy
cd copy
MLRPOLY_DATA=${MLRPOLY_DATA:-$root/../shared/data} ../env/bin/pytest --numprocesses=2 "$@" tests
