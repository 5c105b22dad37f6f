target: ./multi-record.yaml
tests:
  - name: the header and the trailer are not rows
    given:
      payments: { file: data/payroll.txt }
    expect:
      framed: { count: 3, assert: ['$doc.head.batch == "pay-2603"'] }

  - name: a wrong count in the trailer stops the run
    given:
      payments:
        text: |
          HPAY-2603
          DIda       0310000
          T0002
    error: trailer
