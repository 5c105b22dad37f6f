target: ./rest.yaml
tests:
  - name: only open orders are written
    given:
      orders:
        text: '{"data": [{"id": 1, "status": "open"}, {"id": 2, "status": "paid"}], "meta": {"next": null}}'
    expect:
      report:
        rows:
          - { id: 1, status: open }
