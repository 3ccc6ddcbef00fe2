name: build
on: push

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Check the greetings
        run: bash app/check.sh

  pack:
    needs: check
    runs-on: ubuntu-latest
    outputs:
      # deploy/ reads this as $(sluice.outputs.pack.greetings).
      greetings: ${{ steps.pack.outputs.greetings }}
    steps:
      - uses: actions/checkout@v4
      - id: pack
        name: Pack the greetings
        run: echo "greetings=$(tr -s '\r\n' ';' <app/greetings.txt)" >>"$GITHUB_OUTPUT"
