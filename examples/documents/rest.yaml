# Reads orders from a paged API. Replace the URL with your own; the test needs no network.
pipeline:
  name: open_orders

nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: json
      options: { record_path: data }
      transport:
        kind: rest
        url: https://api.example.com/v1/orders
        max_pages: 50
        pagination: { strategy: cursor_token, cursor_param: after, next_token_pointer: /meta/next }
      schema:
        - { name: id, type: int }
        - { name: status, type: string }

  - type: transform
    name: open_orders
    input: orders
    config:
      cxl: filter status == "open"

  - type: sink
    name: report
    input: open_orders
    config: { name: report, type: csv, path: output/open_orders.csv }
