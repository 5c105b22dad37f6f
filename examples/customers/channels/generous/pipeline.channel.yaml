# A channel given by path. The reference engine takes channels only from a catalog.
channel:
  name: generous
  target: ./pipeline.yaml # clinker: ignore[not-portable]
vars:
  static:
    gold_threshold: { type: int, default: 5000 }
