# Join reference data: enrich -> time.
name: join-reference-data
input:
  files:
    path: data/readings.jsonl
    json: true
actions:
  - enrich:
      lookup-file: data/stations.csv
      match: { station: code }
      add: { station_name: name, country: country }
  - time:
      input-field: taken
      input-format: "%d.%m.%Y %H:%M"
      input-timezone: Europe/Oslo
      output-field: "@timestamp"
output:
  file:
    path: output/readings.jsonl
    truncate: true
