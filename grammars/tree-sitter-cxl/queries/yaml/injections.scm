;; extends

; A block under `cxl:`. The offset leaves out its header: `|` or `>`, and a chomping or indentation sign.
(block_mapping_pair
  key: (flow_node) @_key
  value: (block_node (block_scalar) @injection.content)
  (#eq? @_key "cxl")
  (#lua-match? @injection.content "^[|>]%s")
  (#offset! @injection.content 0 1 0 0)
  (#set! injection.language "cxl")
  (#set! injection.include-children))

(block_mapping_pair
  key: (flow_node) @_key
  value: (block_node (block_scalar) @injection.content)
  (#eq? @_key "cxl")
  (#lua-match? @injection.content "^[|>]%S%s")
  (#offset! @injection.content 0 2 0 0)
  (#set! injection.language "cxl")
  (#set! injection.include-children))

; Unquoted CXL on its key's line. The server's semantic tokens cover the quoted kinds, which need unescaping.
(block_mapping_pair
  key: (flow_node) @_key
  value: (flow_node (plain_scalar (string_scalar) @injection.content))
  (#any-of? @_key "cxl" "drop_group_when")
  (#set! injection.language "cxl"))

; A route's conditions.
(block_mapping_pair
  key: (flow_node) @_key
  value: (block_node (block_mapping (block_mapping_pair
    value: (flow_node (plain_scalar (string_scalar) @injection.content)))))
  (#eq? @_key "conditions")
  (#set! injection.language "cxl"))
