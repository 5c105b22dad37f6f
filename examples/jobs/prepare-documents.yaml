# Prepare documents for a model: pdf-text or docx-to-text -> chunk -> tokenize.
# Needs the extra `documents`.
name: prepare-documents
input:
  files:
    path: data/documents/*
    file-path-field: file
actions:
  - pdf-text:
      condition: file:match('%.pdf$')
  - docx-to-text:
      condition: file:match('%.docx$')
  - chunk:
      input-field: text
      output-field: passage
      mode: sentences
      size: 2
      output: events
      metadata-field: position
  - tokenize:
      input-field: passage
      count-field: token_count
output:
  file:
    path: output/passages.jsonl
    truncate: true
