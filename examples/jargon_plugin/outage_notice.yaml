# pip install ./examples/jargon_plugin
# redraft run examples/jargon_plugin/outage_notice.yaml
task: Tell our customers that the app was down for an hour because a database failover stalled.
inputs: {reader: a retired teacher}
evaluators:
  - {type: length, max_words: 80}
  - {type: jargon, audience: "{reader}", allowed: [app]}
