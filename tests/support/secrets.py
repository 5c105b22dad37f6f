"""A pipeline with a secret in every kind of position. Each secret, and each value computed from one, matches
`LEAK_PATTERN`.
"""

import re

LEAK_PATTERN = re.compile(r"zq|86420|qz", re.IGNORECASE)

SECRET_ENVIRONMENT = {
    "PIPELINE": "zqpipeline",
    "SOURCE": "zqsource",
    "FILE": "in/zqfile.csv",
    "SUFFIX": "zq",
    "COLUMN": "zqcolumn",
    "DEFAULT": "zqdefault",
    "TOKEN": "zq-Token",
    "NUMBER": "86420",
    "VARIABLE": "zqvariable",
    "SETTING": "zqsetting",
    "NODE": "zqnode",
    "BRANCH": "zqbranch",
    "MESSAGE": "zqmessage",
}
PIPELINE_YAML = """\
pipeline:
  name: ${PIPELINE}
  batch_size: ${NUMBER}
  vars:
    key: { type: string, default: "${VARIABLE}" }
    limit: { type: int, default: ${NUMBER} }
error_handling:
  strategy: continue
  dlq: { path: "rejects_${SUFFIX}.csv" }
nodes:
  - type: source
    name: ${SOURCE}
    config:
      name: ${SOURCE}
      type: csv
      path: ${FILE}
      schema:
        - { name: user, type: string }
        - { name: ${COLUMN}, source_name: count, type: int }
        - { name: note, type: string, default: "${DEFAULT}" }
  - type: transform
    name: sign
    input: ${SOURCE}
    description: ${MESSAGE}
    config:
      declares: [{ name: saved, scope: record, type: string }]
      cxl: |
        use text
        let upper = "${TOKEN}".upper()
        emit token = "${TOKEN}"
        emit auth = upper.concat(user)
        emit shouted = text.shout($vars.key)
        emit next = $vars.limit * 10 + ${NUMBER} * 0
        emit parts = upper.split("-").map(it => it.lower())
        emit origin = $source.file
        emit title = $pipeline.name
        emit $record.saved = upper
        trace info upper
  - type: composition
    name: tag
    use: tag.comp.yaml
    inputs: { rows: sign }
    config: { label: "${SETTING}" }
  - type: transform
    name: ${NODE}
    input: tag
    config:
      log: [{ name: seen, when: per_record, every: 1, level: info, message: "${MESSAGE}", fields: [user, auth] }]
      validations: [{ field: auth, check: user != "cy", message: "${MESSAGE}" }]
      cxl: |
        use text
        emit copy = $record.saved.debug("saved")
        emit share = 10 / ${COLUMN}
        emit number = if user == "di" then label.to_int() else 0
        emit length = if user == "ed" then text.parse(auth) else 0
  - type: route
    name: split
    input: ${NODE}
    config:
      conditions: { ${BRANCH}: 'auth != "${TOKEN}"' }
      default: rest
  - type: reshape
    name: mark
    input: split.${BRANCH}
    config:
      partition_by: [auth]
      rules: [{ name: all, when: "true", mutate: { set: { user: 'user.concat("${TOKEN}")' } } }]
  - type: aggregate
    name: totals
    input: mark
    config:
      group_by: [auth]
      cxl: |
        emit users = max(user)
        emit rows = count(*)
  - type: combine
    name: joined
    input: { total: totals, row: sign }
    config:
      where: total.auth == row.auth
      propagate_ck: driver
      cxl: |
        emit users = total.users
        emit rows = total.rows
        emit token = row.token
  - type: sink
    name: out
    input: joined
    config:
      name: out
      type: csv
      path: out_${SUFFIX}.csv
      mapping: [{ renamed: users }]
"""
WORKSPACE_FILES = {
    "pipeline.yaml": PIPELINE_YAML,
    "in/zqfile.csv": "user,count,note\nada,5,\nbo,0,\ncy,1,\ndi,1,\ned,1,\nfay,many,\n",
    "rules/text.cxl": "fn shout(value) = value.upper()\nfn parse(value) = value.to_int()\n",
    "tag.comp.yaml": """\
_compose:
  name: tag
  inputs: { rows: {} }
  outputs: { out: add }
  config_schema: { label: { type: string, default: none } }
nodes:
  - { type: transform, name: add, input: rows, config: { cxl: emit label = $config.label } }
""",
}
