# Sorts active customers into tiers, and totals each tier.
pipeline:
  name: customer_tiers
  vars:
    gold_threshold: { type: int, default: 10000 }

nodes:
  - type: source
    name: customers
    config:
      name: customers
      type: csv
      path: data/customers.csv
      schema:
        - { name: name, type: string }
        - { name: status, type: string }
        - { name: lifetime_value, type: string }

  - type: transform
    name: classify
    input: customers
    config:
      cxl: |
        filter status == "active"
        let value = lifetime_value.to_int()
        emit value = value
        emit tier = if value > $vars.gold_threshold then "gold" else "standard"

  - type: route
    name: by_tier
    input: classify
    config:
      conditions:
        gold: tier == "gold"
      default: standard

  - type: aggregate
    name: tier_summary
    input: classify
    config:
      group_by: [tier]
      cxl: |
        emit customers = count(*)
        emit total_value = sum(value)

  - type: sink
    name: gold_customers
    input: by_tier.gold
    config: { name: gold_customers, type: csv, path: output/gold.csv }

  - type: sink
    name: standard_customers
    input: by_tier.standard
    config: { name: standard_customers, type: csv, path: output/standard.csv }

  - type: sink
    name: summary
    input: tier_summary
    config: { name: summary, type: csv, path: output/summary.csv }

error_handling:
  strategy: continue
  dlq:
    path: output/errors.csv
