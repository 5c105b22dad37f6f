; Where two patterns match one node, the later one wins.

(identifier) @variable

((identifier) @variable.builtin
  (#any-of? @variable.builtin "it" "_"))

[(scope) (environment_variable)] @variable.builtin

(member name: (identifier) @property)
(emit_variable name: (identifier) @property)
(entry key: (identifier) @property)
(use (identifier) @module)
(alias (identifier) @module)
(parameters (identifier) @variable.parameter)
(function name: (identifier) @function)
(call name: (identifier) @function.call)
(method name: (identifier) @function.method.call)

(comment) @comment
(string) @string
(date) @string.special
(number) @number
(boolean) @boolean
[(null) (now)] @constant.builtin

["let" "emit" "filter" "distinct" "by" "trace" (level)] @keyword
["use" "as"] @keyword.import
"fn" @keyword.function
["if" "then" "else" "match"] @keyword.conditional
["each" "for" "in" "outer"] @keyword.repeat
["and" "or" "not"] @keyword.operator

["=" "=>" "??" "==" "!=" "<" "<=" ">" ">=" "+" "-" "*" "/" "%"] @operator
["(" ")" "[" "]" "{" "}"] @punctuation.bracket
["." "," ":"] @punctuation.delimiter
