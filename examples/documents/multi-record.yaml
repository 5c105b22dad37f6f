# Reads a fixed-width file of a header, payments and a trailer, and writes the payments under a new header.
pipeline:
  name: payroll

nodes:
  - type: source
    name: payments
    config:
      name: payments
      type: fixed_width
      path: data/payroll.txt
      schema:
        discriminator: { start: 0, width: 1 }
        records:
          - id: header
            tag: H
            columns: [{ name: batch, type: string, start: 1, width: 8 }]
          - id: payment
            tag: D
            columns:
              - { name: employee, type: string, start: 1, width: 10 }
              - { name: cents, type: int, start: 11, width: 7 }
          - id: trailer
            tag: T
            columns: [{ name: payment_count, type: int, start: 1, width: 4 }]
        structure:
          - { record: trailer, count: payment_count }
      envelope:
        sections:
          head:
            extract: { record_type: H }
            fields: { batch: string }

  - type: envelope
    name: framed
    body: payments
    config:
      header:
        head: { batch: $doc.head.batch.lower() }

  - type: sink
    name: report
    input: framed
    config:
      name: report
      type: json
      path: output/payroll.json
      exclude: [record_type, batch, payment_count]
      reconstruct_envelope: true
      options:
        envelope: { header_from_doc: head }
