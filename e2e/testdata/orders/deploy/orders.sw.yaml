id: orders
specVersion: "0.8"
start: open
events:
  - {name: paid, type: paid, source: test}
states:
  - {name: open, type: inject, data: {status: open}, transition: wait}
  - name: wait
    type: event
    onEvents: [{eventRefs: [paid]}]
    timeouts: {eventTimeout: P36500D}
    transition: close
  - {name: close, type: inject, data: {status: closed}, end: true}
