# Embed and cluster records: infer (embedding) -> cluster.
# Needs the extra `cluster`. Run with: --set endpoint=http://localhost:8080/v1
name: embed-and-cluster
context:
  model: sentence-transformers/all-MiniLM-L6-v2
input:
  files:
    path: data/tickets.jsonl
    json: true
actions:
  - infer:
      workload:
        embedding:
          embedding:
            provider: openai-compat
            api-key: ${dyn|OPENAI_API_KEY||}
            model: "{{model}}"
            input-field: text
            response-field: vector
      timeout-ms: 15000
      rate-limit: { requests-per-second: 50 }
      concurrency: 4
      on-error: fail
  - cluster:
      input-field: vector
      output-field: cluster_id
  - remove:
      fields: [vector]
output:
  file:
    path: output/clusters.jsonl
    truncate: true
