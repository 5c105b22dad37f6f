"""JSON pointers (RFC 6901), and the decoding of JSON numbers without losing their digits."""

from collections.abc import Callable, Iterable


def parse_json_pointer(pointer: str) -> list[str]:
    """The keys on the path that `pointer` selects."""
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def get_nested_value(value: object, keys: Iterable[str], default: object = None) -> object:
    """`default` if `value` has nothing at the path `keys`. The key of an array item is its index."""
    for key in keys:
        children = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(children, dict) or key not in children:
            return default
        value = children[key]
    return value


def create_float_decoder[T](create_verbatim_number: Callable[[str], T]) -> Callable[[str], float | T]:
    """A decoder that returns a float if that is written back as the same text, and otherwise a verbatim number."""

    def decode_float(text: str) -> float | T:
        number = float(text)
        return number if repr(number) == text and "e" not in text else create_verbatim_number(text)

    return decode_float
