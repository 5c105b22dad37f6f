# Normalize JSON payloads: json -> flatten -> rename -> remove.
name: normalize-json
input:
  files:
    path: data/orders.jsonl
actions:
  - json:
      input-field: _raw
  - flatten:
      fields: { all-fields: true }
  - rename:
      fields:
        - customer.name: customer
        - customer.address.city: city
  - remove:
      fields: [_raw, customer.card]
output:
  file:
    path: output/orders.jsonl
    truncate: true
