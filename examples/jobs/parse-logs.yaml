# Parse logs into fields: extract -> key-value -> convert.
name: parse-logs
input:
  files:
    path: data/gateway.log
actions:
  - extract:
      pattern: '^(?P<time>\S+) (?P<level>[A-Z]+) (?P<service>[\w-]+): (?P<details>.*)$'
      remove: true
  - key-value:
      input-field: details
      remove: true
  - convert:
      conversions:
        - { field: status, conversion: num }
        - { field: ms, conversion: num }
output:
  file:
    path: output/requests.jsonl
    truncate: true
