# Forwards an EDIFACT dispatch advice without its free text. The sink computes the segment count again.
pipeline:
  name: dispatch_without_text

nodes:
  - type: source
    name: segments
    config:
      name: segments
      type: edifact
      path: data/dispatch.edi
      schema: { generated: {} }
      envelope:
        sections:
          interchange:
            extract: { segment: UNB }
            fields: { e05: string }

  - type: transform
    name: without_text
    input: segments
    config:
      cxl: filter seg_id != "FTX"

  - type: sink
    name: forwarded
    input: without_text
    config:
      name: forwarded
      type: edifact
      path: output/dispatch.edi
      options: { interchange_from_doc: interchange }
