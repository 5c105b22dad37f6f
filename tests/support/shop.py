"""A small multi-file project with one symbol of each kind."""

from tests.support.cursor_fixture import CURSOR_MARKER, PIPELINE_FILE, CursorFixture

SHOP_FILES = {
    PIPELINE_FILE: """\
pipeline:
  name: shop
  vars:
    floor: { type: int, default: 10 }
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: orders.csv
      schema: orders.schema.yaml
  - type: source
    name: clients
    config:
      name: clients
      type: csv
      path: clients.csv
      schema:
        - name: id  # the key
          type: int
        - { name: city, type: string }
  - type: transform
    name: priced
    input: orders
    config:
      cxl: |
        use money
        let net = price * qty
        filter qty > 0  # qty counts items
        emit total = net + money.tax(net)
        emit label = if qty > 2 then "qty" else (100 / (qty - 3)).to_string()
        emit price = price.round(1)
  - type: route
    name: split
    input: priced
    config:
      conditions:
        big: total > $vars.floor
      default: small
  - type: composition
    name: charged
    input: priced
    use: fee.comp.yaml
    inputs: { rows: priced }
    config: { flat: 2 }
  - type: combine
    name: located
    input: { o: priced, c: clients }
    config:
      where: 'o.client == c.id'
      propagate_ck: driver
      cxl: |
        emit city = c.city
        emit amount = o.total
  - type: aggregate
    name: cities
    input: located
    config:
      group_by: [city]
      cxl: emit amount = sum(amount * 2)
  - type: sink
    name: large
    input: split.big
    config:
      name: large
      type: csv
      path: out/large.csv
      include_unmapped: false
  - type: sink
    name: fees
    input: charged
    config:
      name: fees
      type: csv
      path: out/fees.csv
      exclude: [label]
      mapping:
        - id
        - Due: due
  - { type: sink, name: sums, input: cities, config: { name: sums, type: csv, path: out/sums.csv } }
""",
    "orders.schema.yaml": """\
- { name: id, type: int }
- { name: client, type: int }
- { name: qty, type: int }
- { name: price, type: float }
""",
    "fee.comp.yaml": """\
_compose:
  name: fee
  inputs:
    rows:
      schema:
        - { name: total, type: float }
  outputs:
    out: add
  config_schema:
    flat: { type: int, default: 1 }
nodes:
  - type: transform
    name: add
    input: rows
    config:
      cxl: |
        emit due = total + $config.flat
""",
    "rules/money.cxl": "let rate = 0.25\nfn tax(amount) = amount * rate\n",
    "channels/vip/pipeline.channel.yaml": """\
channel:
  name: vip
  target: ./pipeline.yaml
vars:
  static:
    floor: { type: int, default: 50 }
""",
    "orders.csv": "id,client,qty,price\n1,7,1,2.54\n2,8,3,40.5\n3,7,0,9\n4,7,2,8\n",
    "clients.csv": "id,city\n7,Oslo\n8,Turku\n",
}


def create_fixture_at(root, cursor_text, file_name=PIPELINE_FILE, files=SHOP_FILES):
    """The project with its cursor where `cursor_text`, which contains a `$0`, first occurs."""
    search_text = cursor_text.replace(CURSOR_MARKER, "")
    assert search_text in files[file_name]
    return CursorFixture(root, files | {file_name: files[file_name].replace(search_text, cursor_text, 1)})
