# Totals sales by region. An order whose unit price fails is a dead letter, and is retracted from its region's total.
pipeline:
  name: regional_sales

nodes:
  - type: source
    name: sales
    config:
      name: sales
      type: csv
      path: data/sales.csv
      correlation_key: order_id
      schema:
        - { name: order_id, type: string }
        - { name: region, type: string }
        - { name: amount, type: int }
        - { name: quantity, type: int }

  - type: transform
    name: priced
    input: sales
    config:
      cxl: emit unit_price = amount / quantity

  - type: aggregate
    name: totals
    input: sales
    config:
      group_by: [region]
      cxl: emit total = sum(amount)

  - type: sink
    name: prices
    input: priced
    config: { name: prices, type: csv, path: output/prices.csv }

  - type: sink
    name: summary
    input: totals
    config: { name: summary, type: csv, path: output/totals.csv }

error_handling:
  strategy: continue
  dlq:
    path: output/errors.csv
