#!/usr/bin/env bash
# propose.sh MATRIX SUMMARY: opens or updates a pull request, if the matrix has changed.
set -euo pipefail
matrix=$1 summary=$2 branch=compat-bump title="Bump the compat matrix"

git diff --quiet -- "$matrix" && exit 0
git -c user.name="github-actions[bot]" \
  -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
  commit --quiet --message "$title" -- "$matrix"
gh auth setup-git
git push --force origin "HEAD:refs/heads/$branch"
if [ -n "$(gh pr list --head "$branch" --json number --jq '.[].number')" ]; then
  gh pr edit "$branch" --body-file "$summary"
else
  gh pr create --head "$branch" --title "$title" --body-file "$summary"
fi
