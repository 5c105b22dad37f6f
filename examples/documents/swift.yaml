# Lists the date, currency and amount of SWIFT MT103 transfers.
pipeline:
  name: transfer_amounts

nodes:
  - type: source
    name: fields
    config:
      name: fields
      type: swift
      glob: data/*.fin
      schema: { generated: {} }

  - type: transform
    name: amounts
    input: fields
    config:
      cxl: |
        filter tag == "32A"
        emit value_date = value.substring(0, 6)
        emit currency = value.substring(6, 3)
        emit amount = value.substring(9, 15).replace(",", ".").to_decimal()

  - type: sink
    name: report
    input: amounts
    config:
      name: report
      type: csv
      path: output/transfers.csv
      include_unmapped: false
