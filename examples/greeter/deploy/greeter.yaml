apiVersion: sluice.dev/v1alpha1
kind: ServerlessWorkflow
metadata:
  name: greeter
  labels:
    owner: platform-team # remove this label, and the gate denies the release
  annotations:
    # `sluice deliver` ends by sending this request and showing the answer.
    sluice.dev/sample-request: '{"name": "World", "language": "en"}'
spec:
  flow:
    id: greeter
    specVersion: "0.8"
    start: Load greetings
    functions:
      - name: unpack
        type: expression
        operation: '.packed | [split(";")[] | select(. != "") | {key: .[:2], value: .[3:]}] | from_entries'
      - name: greet
        type: expression
        operation: '"\(.greetings[.language]), \(.name // "stranger")!"'
    states:
      - name: Load greetings
        type: inject
        data:
          packed: $(sluice.outputs.pack.greetings)
        transition: Unpack
      - name: Unpack
        type: operation
        actions:
          - functionRef: unpack
            actionDataFilter: {toStateData: "${ .greetings }"}
        transition: Known language?
      - name: Known language?
        type: switch
        dataConditions:
          - condition: '${ .greetings[.language | tostring] != null }'
            transition: Greet
        defaultCondition: {transition: Use English}
      - name: Use English
        type: inject
        data: {language: en}
        transition: Greet
      - name: Greet
        type: operation
        actions:
          - functionRef: greet
            actionDataFilter: {toStateData: "${ .greeting }"}
        stateDataFilter: {output: "${ {greeting} }"}
        end: true
