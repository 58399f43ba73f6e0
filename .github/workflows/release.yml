# Builds the packages for a tag such as v0.2.0, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    strategy:
      matrix:
        # The oldest system gives the packages that run on the most.
        os: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pipx install maturin && pipx install uv
      - run: scripts/package
      - run: scripts/test-packages
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: |
            target/dist
            !target/dist/SHA256SUMS

  other:
    strategy:
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pipx install maturin
      - run: maturin build --release --out target/dist
      - name: Install the wheel, and load a file
        run: |
          pipx install target/dist/*.whl
          printf 'Item,Quantity\nbolt,40\n' >"$RUNNER_TEMP/stock.csv"
          loadgate -C "$RUNNER_TEMP" load stock.csv
      - name: Pack the program
        run: |
          program=loadgate
          [ "$RUNNER_OS" != Windows ] || program=loadgate.exe
          cp "target/release/$program" .
          tar -czf "target/dist/loadgate-${GITHUB_REF_NAME#v}-$(rustc --print host-tuple).tar.gz" \
            "$program" README.md LICENSE-*
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist

  draft:
    needs: [linux, other]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- * >../SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" -- * ../SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
