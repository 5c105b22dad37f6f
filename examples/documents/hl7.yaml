# Lists the abnormal observations in HL7 v2 laboratory results.
pipeline:
  name: abnormal_results

nodes:
  - type: source
    name: segments
    config:
      name: segments
      type: hl7
      path: data/results.hl7
      schema: { generated: {} }

  - type: transform
    name: abnormal
    input: segments
    config:
      cxl: |
        filter seg_id == "OBX" and f08 != "N"
        emit message_id = set_ref
        emit observation = f03.split("^")[1]
        emit result = f05.to_float()
        emit unit = f06

  - type: sink
    name: report
    input: abnormal
    config:
      name: report
      type: json
      path: output/abnormal.json
      include_unmapped: false
