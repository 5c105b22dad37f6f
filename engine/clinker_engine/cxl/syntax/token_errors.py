"""Messages, fixes and substitute tokens for invalid tokens whose intent is clear, such as `&&` for `and`."""

from typing import NamedTuple

from clinker_engine.cxl.syntax.grammar import parse_tokens
from clinker_engine.cxl.syntax.nodes import CxlSyntaxError, CxlToken, SyntaxFix
from clinker_engine.cxl.syntax.tokens import filter_significant_tokens, scan_tokens

_CXL_SPELLING_BY_FOREIGN_SPELLING = {
    "&&": "and",
    "&": "and",
    "||": "or",
    "|": "or",
    "!": "not",
    "===": "==",
    "!==": "!=",
    "<>": "!=",
    "::": ".",
}
_MESSAGE_BY_INVALID_CHARACTER = {
    "?": "CXL has no `?`. Write `if a then b else c`, or `a ?? b` for a fallback.",
    "$": "Expected a scope after `$`, such as `$vars`.",
    "`": "CXL has no quoted names. A name is made of ASCII letters, digits and `_`.",
    "\\": "A backslash does not continue a line in CXL.",
}


class TokenDiagnosis(NamedTuple):
    error: CxlSyntaxError
    substitute_token_type: str | None
    """The type of the token to parse instead, or None to skip this token."""
    is_recovery_reliable: bool = True
    """Whether the rest of the statement can still be checked reliably."""


def build_replacement_error(text: str, token: CxlToken, message: str, replacement: str) -> CxlSyntaxError:
    """Build an error whose fix replaces `token` with `replacement`, adding spaces around a keyword."""
    prefix = " " * (replacement.isalpha() and token.start > 0 and text[token.start - 1] not in " \t\r\n([{")
    suffix = " " * (replacement.isalpha() and not text[token.end : token.end + 1].isspace())
    title = f"Change to `{replacement}`" if replacement.strip() else f"Remove `{token.text}`"
    return CxlSyntaxError(
        token.start, token.end, message, SyntaxFix(title, token.start, token.end, prefix + replacement + suffix)
    )


def diagnose_token(text: str, token: CxlToken) -> TokenDiagnosis:
    """The type of `token` is one of `ERROR_TOKEN_TYPES`."""
    token_text = token.text

    def build_error(message: str) -> CxlSyntaxError:
        return CxlSyntaxError(token.start, token.end, message)

    def build_error_with_fix(message: str, title: str, replacement: str) -> CxlSyntaxError:
        return CxlSyntaxError(token.start, token.end, message, SyntaxFix(title, token.start, token.end, replacement))

    match token.type:
        case "FOREIGN_SPELLING" if token_text == ";":
            separator = " " if text[token.end : token.end + 1].strip() else ""
            message = "CXL statements do not end with `;`."
            return TokenDiagnosis(build_replacement_error(text, token, message, separator), None)
        case "FOREIGN_SPELLING":
            replacement = _CXL_SPELLING_BY_FOREIGN_SPELLING[token_text]
            return TokenDiagnosis(
                build_replacement_error(text, token, f"CXL spells `{token_text}` as `{replacement}`.", replacement),
                scan_tokens(replacement)[0].type,
            )
        case "FOREIGN_COMMENT" if _may_be_floor_division(text, token):
            message = "CXL has no `//`. Divide with `/`, or begin a comment with `#`."
            return TokenDiagnosis(build_error(message), None, is_recovery_reliable=False)
        case "FOREIGN_COMMENT":
            return TokenDiagnosis(
                build_error_with_fix("A comment begins with `#`.", "Begin with `#`", f"# {token_text[2:].lstrip()}"),
                None,
            )
        case "DIGIT_COMMENT":
            message = "`#` followed by a digit starts a date. For a comment, add a space after `#`."
            return TokenDiagnosis(
                build_error_with_fix(message, "Add a space", f"# {token_text[1:]}"), None, is_recovery_reliable=False
            )
        case "NON_ASCII_NAME":
            message = f"`{token_text}` is not a valid name. Use only ASCII letters, digits and `_`."
            return TokenDiagnosis(build_error(message), "NAME", is_recovery_reliable=False)
        case "UNCLOSED_STRING":
            error = build_error_with_fix(
                "This string is not closed on its line.", "Close the string", token_text.rstrip() + token_text[0]
            )
            return TokenDiagnosis(error, "MISSING", is_recovery_reliable=False)
        case "CURLY_QUOTED_STRING":
            return TokenDiagnosis(
                build_error_with_fix("A string needs straight quotes.", "Use straight quotes", f'"{token_text[1:-1]}"'),
                "STRING",
            )
        case "BAD_DATE":
            message = "A date is written `#2024-03-15#`. For a time of day, call `to_datetime()` on a string."
            if scan_tokens(f"{token_text}#")[0].type == "DATE":
                return TokenDiagnosis(
                    build_error_with_fix("This date has no closing `#`.", "Add `#`", f"{token_text}#"),
                    "MISSING",
                    is_recovery_reliable=False,
                )
            return TokenDiagnosis(build_error(message), "MISSING", is_recovery_reliable=False)
    if token_text.isspace() or not token_text.isprintable():
        return TokenDiagnosis(
            build_error_with_fix(
                f"U+{ord(token_text):04X} is not valid whitespace in CXL.", "Change to a plain space", " "
            ),
            None,
        )
    return TokenDiagnosis(
        build_error(_MESSAGE_BY_INVALID_CHARACTER.get(token_text, f"`{token_text}` is not valid in CXL.")),
        None,
        is_recovery_reliable=False,
    )


def _may_be_floor_division(text: str, comment_token: CxlToken) -> bool:
    """Whether the `//` of `comment_token` is between code and an expression, so that a comment might hide a divisor."""
    line_prefix = text[text.rfind("\n", 0, comment_token.start) + 1 : comment_token.start]
    statements = parse_tokens(filter_significant_tokens(scan_tokens(comment_token.text[2:])))
    has_one_statement = statements is not None and len(statements) == 1
    return bool(line_prefix.strip()) and (has_one_statement or not comment_token.text[2:].lstrip()[:1].isalpha())
