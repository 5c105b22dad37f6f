target: ./edifact.yaml
tests:
  - name: free text is not forwarded
    given:
      segments: { file: data/dispatch.edi }
    expect:
      segments: { count: 7 }
      forwarded: { count: 6, assert: ['seg_id != "FTX"'] }
