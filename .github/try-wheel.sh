#!/usr/bin/env bash
# Usage: try-wheel.sh TAG FOLDER. Builds the sdist, the wheel and the release's notes into FOLDER.
# Then it installs the wheel into $RUNNER_TEMP/wheel, and runs it there, outside the checkout.
set -euo pipefail
version=${1#v}
dist=$(realpath -m "$2")
cd "$(dirname "$0")/.."

if ! command -v uv >/dev/null; then pip install --quiet uv; fi
uv build --quiet --out-dir "$dist"
awk -v version="$version" '/^## / { inside = ($2 == version); next } inside' CHANGELOG.md > "$dist/notes.md"
if [ ! -s "$dist/notes.md" ]; then
  echo "CHANGELOG.md has no section for $version" >&2
  exit 1
fi

cd "$RUNNER_TEMP"
uv venv --quiet --python "$(command -v python3)" wheel
uv pip install --quiet --python wheel "$dist"/*.whl
built=$(wheel/bin/compat --version)
if [ "$built" != "compat $version" ]; then
  echo "The tag is $1, and the wheel is $built" >&2
  exit 1
fi
wheel/bin/compat doctor --gpu a100 --with transformers==4.57.6 --model llama --offline
