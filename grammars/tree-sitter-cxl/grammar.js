// CXL for tree-sitter. Rules have the names that they have in ../cxl.lark, and a test compares the two trees.
// It is more lenient about line breaks, since the server reports syntax errors.

const PRECEDENCE = {
  statement: 1,
  conditional: 2,
  coalesce: 3,
  or: 4,
  and: 5,
  not: 6,
  comparison: 7,
  sum: 8,
  product: 9,
  negative: 10,
  postfix: 11,
};

const commaSeparated = (item) => optional(seq(item, repeat(seq(",", item)), optional(",")));
const statementRule = (...rules) => prec.right(PRECEDENCE.statement, seq(...rules));
const binaryOperation = ($, precedence, operator) =>
  prec.left(precedence, seq(field("left", $._expression), field("operator", operator), field("right", $._expression)));

module.exports = grammar({
  name: "cxl",
  word: ($) => $.identifier,
  externals: ($) => [$._line_break],
  extras: ($) => [/\s/, $.comment],

  rules: {
    program: ($) => repeat($._line),
    _line: ($) => seq($._statement, optional($._line_break)),
    _statement: ($) =>
      choice($.use, $.function, $.let, $.emit, $.emit_variable, $.each, $.filter, $.distinct, $.trace, $.evaluate),

    use: ($) => seq("use", $.identifier, repeat(seq(".", $.identifier)), optional($.alias)),
    alias: ($) => seq("as", $.identifier),
    function: ($) => statementRule("fn", field("name", $.identifier), $.parameters, "=", field("body", $._expression)),
    parameters: ($) => seq("(", commaSeparated($.identifier), ")"),
    let: ($) => statementRule("let", field("name", $.identifier), "=", field("value", $._expression)),
    emit: ($) => statementRule("emit", field("name", $.identifier), "=", field("value", $._expression)),
    emit_variable: ($) =>
      statementRule("emit", $.scope, ".", field("name", $.identifier), "=", field("value", $._expression)),
    each: ($) => seq("emit", "each", field("name", $.identifier), "in", $._expression, optional("outer"), $.block),
    block: ($) => seq("{", repeat($._line), "}"),
    filter: ($) => statementRule("filter", $._expression),
    distinct: ($) => seq("distinct", optional(seq("by", $.identifier))),
    trace: ($) => statementRule("trace", optional($.level), optional($.guard), $._expression),
    level: () => choice("debug", "info", "warn", "error"),
    guard: ($) => statementRule(alias($._guard_if, "if"), $._expression),
    _guard_if: () => prec(PRECEDENCE.conditional + 1, "if"),
    evaluate: ($) => statementRule($._expression),

    _expression: ($) =>
      choice(
        ...[$.coalesce, $.logic, $.comparison, $.arithmetic, $.unary, $.conditional, $.match, $.group],
        ...[$.member, $.method, $.index, $.call, $.array, $.comprehension, $.map],
        ...[$.identifier, $.scope, $.environment_variable, $.number, $.string, $.date, $.boolean, $.null, $.now],
      ),

    coalesce: ($) => binaryOperation($, PRECEDENCE.coalesce, "??"),
    logic: ($) => choice(binaryOperation($, PRECEDENCE.or, "or"), binaryOperation($, PRECEDENCE.and, "and")),
    comparison: ($) => binaryOperation($, PRECEDENCE.comparison, choice("==", "!=", "<", "<=", ">", ">=")),
    arithmetic: ($) =>
      choice(
        binaryOperation($, PRECEDENCE.sum, choice("+", "-")),
        binaryOperation($, PRECEDENCE.product, choice("*", "/", "%")),
      ),
    unary: ($) =>
      choice(prec(PRECEDENCE.negative, seq("-", $._expression)), prec(PRECEDENCE.not, seq("not", $._expression))),
    conditional: ($) =>
      prec.right(
        PRECEDENCE.conditional,
        seq("if", $._expression, "then", $._expression, optional(seq("else", $._expression))),
      ),
    match: ($) => prec(1, seq("match", choice($._arms, seq(field("subject", $._expression), $._arms)))),
    _arms: ($) => prec(1, seq("{", repeat(seq($.arm, optional(","), optional($._line_break))), "}")),
    arm: ($) => statementRule($._expression, "=>", $._expression),
    group: ($) => seq("(", $._expression, ")"),

    member: ($) => prec(PRECEDENCE.postfix, seq($._expression, ".", field("name", $.identifier))),
    method: ($) => prec(PRECEDENCE.postfix + 1, seq($._expression, ".", field("name", $.identifier), $.arguments)),
    index: ($) => prec(PRECEDENCE.postfix, seq($._expression, "[", $._expression, "]")),
    call: ($) => prec(PRECEDENCE.postfix, seq(field("name", $.identifier), $.arguments)),
    arguments: ($) => seq("(", commaSeparated(choice($._expression, $.closure, "*")), ")"),
    closure: ($) => seq(field("parameter", $.identifier), "=>", $._expression),

    array: ($) => seq("[", commaSeparated($._expression), "]"),
    comprehension: ($) =>
      seq(
        "[",
        $._expression,
        "for",
        field("name", $.identifier),
        "in",
        $._expression,
        optional(seq("if", $._expression)),
        "]",
      ),
    map: ($) => seq("{", commaSeparated($.entry), "}"),
    entry: ($) => seq(field("key", choice($.identifier, $.string, $.computed_key)), ":", $._expression),
    computed_key: ($) => seq("[", $._expression, "]"),

    identifier: () => /[A-Za-z_][A-Za-z0-9_]*/,
    scope: () => /\$[ \t]*[A-Za-z_][A-Za-z0-9_]*/,
    environment_variable: () => /\$\{[^}\r\n]*\}/,
    number: () => /[0-9]+(\.[0-9]+)?/,
    string: () => /"([^"\\\r\n]|\\[^\r\n])*"|'([^'\\\r\n]|\\[^\r\n])*'/,
    date: () => /#[0-9]{1,4}-[0-9]{1,2}-[0-9]{1,2}#/,
    boolean: () => choice("true", "false"),
    null: () => "null",
    now: () => "now",
    comment: () => /#([^0-9\r\n][^\r\n]*)?/,
  },
});
