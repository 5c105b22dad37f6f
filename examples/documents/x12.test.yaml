target: ./x12.yaml
tests:
  - name: each PO1 segment is a line
    given:
      segments: { file: data/orders.x12 }
    expect:
      report:
        rows:
          - { interchange: 417, item: CLAY-WHITE, quantity: 40, unit_price: 12.50 }
          - { item: GLAZE-CELADON, quantity: 6 }
          - { item: SHELF-40, quantity: 2 }
