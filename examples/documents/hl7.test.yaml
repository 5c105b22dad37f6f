target: ./hl7.yaml
tests:
  - name: only abnormal observations are listed
    given:
      segments:
        text: |
          MSH|^~\&|LAB|NORTHCLINIC|||20260310083000||ORU^R01|R-1|P|2.5
          OBX|1|NM|GLU^Glucose||5.1|mmol/L|3.9-5.6|N
          OBX|2|NM|K^Potassium||5.9|mmol/L|3.5-5.1|H
    expect:
      report:
        rows:
          - { message_id: R-1, observation: Potassium, result: 5.9, unit: mmol/L }
