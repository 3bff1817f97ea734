name: Install compat
description: Puts compat on the PATH, in an environment of its own.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        python -m venv "$RUNNER_TEMP/compat"
        "$RUNNER_TEMP/compat/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."
        echo "$RUNNER_TEMP/compat/bin" >> "$GITHUB_PATH"
