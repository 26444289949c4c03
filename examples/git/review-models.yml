# A GitHub Actions workflow that comments with the diff of each model that a pull request changes.
# It checks out both versions whole, so it also sees a change to external data alone. A model that
# it cannot read in full is always listed.
#
# The author of a pull request chooses its file names and the names in its models. So a file's name
# is only ever a quoted variable here, never a part of the script, and it reaches the comment
# escaped, inside a code block. irlens does the same for a model's names.
#
# A pull request from a fork gets a token that cannot comment. For those, append "$work/comment" to
# "$GITHUB_STEP_SUMMARY" in place of the last line.
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  models:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          lfs: true
      # Here, put irlens on the PATH.
      - name: Comment on the changed models
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          PR: ${{ github.event.pull_request.number }}
          BASE: ${{ github.event.pull_request.base.sha }}
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          irlens --version
          work=$(mktemp -d "$RUNNER_TEMP/models.XXXXXX")
          # A symbolic link becomes a plain file, so that none leads out of the checkout.
          git -c core.symlinks=false worktree add -q --detach "$work/a" "$(git merge-base "$BASE" "$HEAD")"
          git -c core.symlinks=false worktree add -q --detach "$work/b" "$HEAD"

          describe() (
            cd "$work" || exit
            if [ ! -f "a/$1" ]; then echo "Added."; return; fi
            if [ ! -f "b/$1" ]; then echo "Deleted."; return; fi
            status=0
            irlens diff --format markdown --max-tokens 2000 "a/$1" "b/$1" > report 2> errors || status=$?
            if [ "$status" = 0 ] && cmp -s "a/$1" "b/$1"; then return; fi
            cat report
            echo
            sed 's/^/    /' errors
          )

          : > "$work/comment"
          more=0
          while IFS= read -r -d '' file; do
            text=$(describe "$file")
            [ -n "$text" ] || continue
            printf '\n---\n\n    %q\n\n%s\n' "$file" "$text" > "$work/section"
            # A comment holds 65,536 characters.
            if [ "$(cat "$work/comment" "$work/section" | wc -c)" -lt 65000 ]; then
              cat "$work/section" >> "$work/comment"
            else
              more=$((more + 1))
            fi
          done < <(for side in a b; do git -C "$work/$side" ls-files -z '*.onnx' '*.pt2'; done | LC_ALL=C sort -zu)

          [ "$more" = 0 ] || printf '\n---\n\n%d more did not fit.\n' "$more" >> "$work/comment"
          [ ! -s "$work/comment" ] || gh pr comment "$PR" --body-file "$work/comment"
