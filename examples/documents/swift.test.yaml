target: ./swift.yaml
tests:
  - name: field 32A has a date, a currency and an amount
    given:
      fields:
        rows:
          - { tag: "20", value: INV-1 }
          - { tag: 32A, value: "260312EUR686,50" }
    expect:
      report:
        rows:
          - { value_date: "260312", currency: EUR, amount: 686.50 }
