# Generate structured model output: chunk -> infer -> assert.
# Run with: --set endpoint=http://localhost:8080/v1 --set model=NAME
name: structured-output
context:
  model: your-model
input:
  files:
    path: data/tickets.jsonl
    json: true
actions:
  - chunk:
      input-field: text
      output-field: passage
      size: 2000
      output: events
  - infer:
      workload:
        llm-completion:
          llm:
            provider: openai-compat
            api-key: ${dyn|OPENAI_API_KEY||}
            model: "{{model}}"
            input-field: passage
            response-field: triage
            response-format: json
            prompt:
              system: Sort this support ticket.
              schema: |
                {
                  "type": "object",
                  "required": ["topic", "urgent"],
                  "properties": {"topic": {"type": "string"}, "urgent": {"type": "boolean"}}
                }
      timeout-ms: 15000
      rate-limit: { requests-per-second: 20 }
      concurrency: 4
      on-error: dlq:triage_failures
  - assert:
      behaviour: drop-onfailure
      schema:
        schema-string: '{"required": ["id", "triage"]}'
output:
  file:
    path: output/triage.jsonl
    truncate: true
