# A weekly release, for GitHub Actions or a compatible runner. See docs/release-engineers.md.
name: weekly release
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
# Two builds at once would want the same sequence.
concurrency: sealift-release
permissions:
  contents: read
jobs:
  release:
    # The runner has sealift and jq, and keeps its home, where the store is. `sealift restore` mends a lost one.
    runs-on: self-hosted
    # Only this environment's jobs get the key.
    environment: release
    defaults:
      run:
        shell: bash
    env:
      CHANNEL: agents
    steps:
      # The repository has sealift.toml and keys/trust, and no private key.
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Pin this week's packages and advisories
        run: |
          # What `keep` holds on to is in the last release's lock.
          if [ -e "$HOME/$CHANNEL.lock" ]; then cp "$HOME/$CHANNEL.lock" sealift.lock; fi
          sealift lock --upgrade
      - name: Build and sign
        env:
          RELEASE_KEY: ${{ secrets.SEALIFT_RELEASE_KEY }}
        run: |
          key=$(mktemp)
          trap 'rm -f "$key"' EXIT
          printf '%s\n' "$RELEASE_KEY" >"$key"
          earlier=$(sealift scan "$CHANNEL" --json | jq -r .release) || earlier=
          sealift build --locked --keys keys --key "$key" --expires 30d --out out ${earlier:+--since "$earlier"}
          cp sealift.lock "$HOME/$CHANNEL.lock"
          if [ -n "$earlier" ]; then sealift diff "$earlier" "$CHANNEL" --markdown >>"$GITHUB_STEP_SUMMARY"; fi
          sealift scan "$CHANNEL"
          sealift sbom "$CHANNEL" >"out/$CHANNEL.cdx.json"
      - uses: actions/upload-artifact@v4
        with:
          name: bundles
          path: |
            out
            sealift.lock
