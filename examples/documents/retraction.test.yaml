target: ./retraction.yaml
tests:
  - name: an order that fails on another branch is in no total
    given:
      sales: { file: data/sales.csv }
    expect:
      summary:
        rows:
          - { region: north, total: 165 }
          - { region: south, total: 60 }
    dead_letters:
      - { node: priced, row: { order_id: A-2 } }
