"""The functions and libraries that a job's Lua can use. The sandbox exposes exactly these."""

from typing import NamedTuple

EVENT_GLOBAL_NAME = "_E"
NULL_GLOBAL_NAME = "NULL"


class LuaHelper(NamedTuple):
    parameters_text: str
    doc: str


LUA_HELPERS = {
    "count": LuaHelper("", "1 at the first call, then 2, and so on. Each action has its own counter."),
    "round": LuaHelper(
        "x, places", "Rounds to a whole number, or to `places` decimal places. Halves round away from 0."
    ),
    "cond": LuaHelper("test, a, b", "`a` if `test` is true, else `b`."),
    "condn": LuaHelper("test, value, ..., otherwise", "The value after the first true test, else the last argument."),
    "array": LuaHelper("...", "An array of the arguments."),
    "map": LuaHelper("key, value, ...", "An object from alternating keys and values."),
    "len": LuaHelper("value", "The number of characters in a string, items in an array or keys in an object."),
    "json": LuaHelper("value", "Returns `value` unchanged. It neither parses nor encodes JSON."),
    "is_null": LuaHelper("value", "Whether the value is null or missing."),
    "rand": LuaHelper("n", "A random whole number from 1 to `n`."),
    "pick_random": LuaHelper("...", "One of the arguments, at random."),
    "sum": LuaHelper(
        "name, value, keep_running",
        "A named running total. It is reset after a call in which `keep_running` is `false`.",
    ),
    "sec_s": LuaHelper("", "The current Unix time, in seconds."),
    "sec_ms": LuaHelper("", "The current Unix time, in milliseconds."),
    "cidr": LuaHelper(
        "address, network, ...", "Whether an IP address is in one of the networks, such as `10.0.0.0/8`."
    ),
    "md5": LuaHelper("text", "The MD5 hash of the text, in hexadecimal."),
    "uuid": LuaHelper("", "A random UUID."),
}
STANDARD_FUNCTIONS = (
    *("assert", "error", "ipairs", "next", "pairs", "pcall", "rawequal", "rawget", "rawlen", "rawset", "select"),
    *("setmetatable", "tonumber", "tostring", "type"),
)
MEMBERS_BY_LIBRARY = {
    name: tuple(members.split())
    for name, members in {
        "string": "byte char find format gmatch gsub len lower match pack packsize rep reverse sub unpack upper",
        "math": "abs acos asin atan ceil cos deg exp floor fmod huge log max maxinteger min mininteger modf pi rad "
        "random randomseed sin sqrt tan tointeger type ult",
        "table": "concat insert move pack remove sort unpack",
        "utf8": "char charpattern codepoint codes len offset",
        "os": "clock date difftime time",
    }.items()
}
RESERVED_GLOBAL_NAMES = frozenset(
    (NULL_GLOBAL_NAME, "tonumber", "tostring", "pairs", "ipairs", "math", "string", "utf8")
)
"""Other built-ins are recognised only in a call, because `type`, `count` and `os` are common field names."""
