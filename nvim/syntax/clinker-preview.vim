" The table that the server draws for a preview.

syntax match clinkerTitle /\%1l.*/
syntax match clinkerRule /[│─┼]\+/
syntax match clinkerNull /∅/
syntax match clinkerNew /(new)/
syntax match clinkerChanged /(changed)/
syntax match clinkerFailed /^✕.*/

highlight default link clinkerTitle Title
highlight default link clinkerRule NonText
highlight default link clinkerNull Comment
highlight default link clinkerNew Added
highlight default link clinkerChanged Changed
highlight default link clinkerFailed DiagnosticError

let b:current_syntax = "clinker-preview"
