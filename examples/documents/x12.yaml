# Lists the lines of X12 purchase orders (850), each with the control number of its interchange.
pipeline:
  name: purchase_order_lines

nodes:
  - type: source
    name: segments
    config:
      name: segments
      type: x12
      path: data/orders.x12
      schema: { generated: {} }
      envelope:
        sections:
          interchange:
            extract: { segment: ISA }
            fields: { e13: int }

  - type: transform
    name: order_lines
    input: segments
    config:
      cxl: |
        filter seg_id == "PO1"
        emit interchange = $doc.interchange.e13
        emit item = e07
        emit quantity = e02.to_int()
        emit unit_price = e04.to_decimal()

  - type: sink
    name: report
    input: order_lines
    config:
      name: report
      type: csv
      path: output/order_lines.csv
      include_unmapped: false
