name: compat bump
description: Tries newer releases of a matrix's pins, and names the one that breaks your tests.

inputs:
  matrix:
    description: The matrix file.
    default: compat.toml
  torch-backend:
    description: uv's torch backend. Use `auto` on a runner with a GPU.
    default: cpu
  pull-request:
    description: >-
      `true` opens a pull request for a safe bump.
      It needs `contents: write` and `pull-requests: write`.
    default: "false"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - name: Install compat
      shell: bash
      run: |
        python -m venv "$RUNNER_TEMP/compat"
        "$RUNNER_TEMP/compat/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."
        echo "$RUNNER_TEMP/compat/bin" >> "$GITHUB_PATH"
    - name: Try the bump
      shell: bash
      env:
        MATRIX: ${{ inputs.matrix }}
        UV_TORCH_BACKEND: ${{ inputs.torch-backend }}
      run: compat bump --write --format github --out compat-results/bump -- "$MATRIX"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: bump
        path: compat-results/bump
    - name: Propose it
      if: inputs.pull-request == 'true'
      shell: bash
      env:
        MATRIX: ${{ inputs.matrix }}
        GH_TOKEN: ${{ github.token }}
      run: bash "$GITHUB_ACTION_PATH/propose.sh" "$MATRIX" compat-results/bump/summary.md
