name: build
on: push

jobs:
  image:
    runs-on: ubuntu-latest
    outputs:
      # deploy/ reads this as $(sluice.outputs.image.reference).
      reference: ${{ steps.push.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - id: push
        name: Push the image
        uses: sluice/image@v1
        with:
          image: ${{ vars.IMAGE }}
          base: ${{ vars.BASE }}
          files: site:/srv/site
          entrypoint: '["httpd", "-f", "-p", "8080", "-h", "/srv/site"]'
          user: "65534"
          ports: 8080
