- id: clinker-check
  name: clinker check
  description: Check Clinker pipelines, CXL and action jobs. Other YAML is left alone.
  entry: clinker check --skip-foreign
  language: python
  files: (\.ya?ml|\.cxl|(^|/)clinker\.toml)$
  require_serial: true
  language_version: python3.15
