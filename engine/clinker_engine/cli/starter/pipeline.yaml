pipeline:
  name: starter
  vars:
    large_order: { type: int, default: 100 }

nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: data/orders.csv
      schema:
        - { name: order_id, type: string }
        - { name: item, type: string }
        - { name: quantity, type: int }
        - { name: price, type: decimal, scale: 2 }

  - type: transform
    name: priced
    input: orders
    config:
      cxl: |
        let total = quantity * price
        emit total = total
        emit is_large = total >= $vars.large_order

  - type: sink
    name: report
    input: priced
    config:
      name: report
      type: csv
      path: output/orders.csv
