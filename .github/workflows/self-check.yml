# Compiles and tests two packages that need only the standard library. It runs
# on GitHub, and in Sluice's sandbox: sluice run .github/workflows/self-check.yml
name: self-check
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      CGO_ENABLED: "0"
      PACKAGES: ./internal/actions/mask ./internal/actions/concurrency
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Compile
        run: go build $PACKAGES
      - name: Test
        run: go test -count=1 $PACKAGES
