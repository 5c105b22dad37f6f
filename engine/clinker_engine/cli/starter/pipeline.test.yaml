target: ./pipeline.yaml
tests:
  - name: an order of 100 or more is large
    given:
      orders:
        rows:
          - { order_id: A, quantity: 4, price: 25.00 }
          - { order_id: B, quantity: 3, price: 33.33 }
    expect:
      report:
        rows:
          - { order_id: A, total: 100.00, is_large: true }
          - { order_id: B, total: 99.99, is_large: false }
