// A line break ends a statement or a match arm, unless the next line starts with `else`.

#include <wctype.h>

#include "tree_sitter/parser.h"

enum TokenType { LINE_BREAK };

static bool is_at_line_end(const TSLexer *lexer) { return lexer->lookahead == '\n' || lexer->lookahead == '\r'; }

static void skip_whitespace_and_comments(TSLexer *lexer) {
  for (bool is_in_comment = false; !lexer->eof(lexer); lexer->advance(lexer, false)) {
    is_in_comment = lexer->lookahead == '#' || (is_in_comment && !is_at_line_end(lexer));
    if (!is_in_comment && !iswspace(lexer->lookahead)) return;
  }
}

static bool consume_word(TSLexer *lexer, const char *word) {
  for (; *word; word++, lexer->advance(lexer, false)) {
    if (lexer->lookahead != *word) return false;
  }
  return !iswalnum(lexer->lookahead) && lexer->lookahead != '_';
}

bool tree_sitter_cxl_external_scanner_scan(void *payload, TSLexer *lexer, const bool *valid_symbols) {
  while (lexer->lookahead == ' ' || lexer->lookahead == '\t') lexer->advance(lexer, true);
  if (!valid_symbols[LINE_BREAK] || !is_at_line_end(lexer)) return false;
  lexer->advance(lexer, false);
  lexer->mark_end(lexer);
  lexer->result_symbol = LINE_BREAK;
  skip_whitespace_and_comments(lexer);
  return !consume_word(lexer, "else");
}

void *tree_sitter_cxl_external_scanner_create(void) { return NULL; }
void tree_sitter_cxl_external_scanner_destroy(void *payload) {}
unsigned tree_sitter_cxl_external_scanner_serialize(void *payload, char *buffer) { return 0; }
void tree_sitter_cxl_external_scanner_deserialize(void *payload, const char *buffer, unsigned length) {}
