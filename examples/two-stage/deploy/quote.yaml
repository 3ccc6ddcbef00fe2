apiVersion: sluice.dev/v1alpha1
kind: ServerlessWorkflow
metadata:
  name: quote
  labels: {owner: sales-team}
  annotations:
    sluice.dev/sample-request: '{"items": 3}'
spec:
  flow:
    id: quote
    specVersion: "0.8"
    start: Price
    states:
      - name: Price
        type: inject
        data:
          price: 10 # change this, and the smoke test rolls staging back
          currency: EUR
        stateDataFilter: {output: "${ {total: (.items * .price), currency} }"}
        end: true
