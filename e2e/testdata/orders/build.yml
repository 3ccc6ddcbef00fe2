on: push
jobs:
  pack:
    runs-on: ubuntu-latest
    outputs:
      currency: ${{ steps.pick.outputs.currency }}
    steps:
      - id: pick
        run: echo "packed the orders"; echo currency=EUR >>"$GITHUB_OUTPUT"
