"""The `.case` format: headers, input files, then expected output files."""

import base64
import re
import shlex
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Self

CASES_DIRECTORY = Path(__file__).resolve().parents[2] / "conformance"
DIFFERENCE_EXAMPLES_DIRECTORY = CASES_DIRECTORY / "differences"
"""Holds one case for each `Difference`, named after its id."""
STDOUT_FILE = "stdout.json"
"""The name of the expected file that stands for standard output."""

_INPUT_FENCE, _EXPECTED_FENCE = b"--", b"=="
_SECTION_HEADER_PATTERN = re.compile(rb"^(--|==) (\S.*?)(?: \[(base64|no-newline)\])? \1\n", re.MULTILINE)
_NEEDS_BASE64_PATTERN = re.compile("[\r\0\ufeff\ufffd]")


@dataclass
class Case:
    """One command, the files that it reads, and its expected result. File names are relative POSIX paths."""

    headers: dict[str, str] = field(default_factory=dict)
    input_files: dict[str, bytes] = field(default_factory=dict)
    expected_files: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes())

    @classmethod
    def parse(cls, content: bytes) -> Self:
        header_text, *sections = _SECTION_HEADER_PATTERN.split(content)
        case = cls()
        for line in filter(None, header_text.decode().split("\n")):
            name, separator, value = line.partition(": ")
            if not separator:
                raise ValueError(f"expected a header of the form 'name: value', got {line!r}")
            case.headers[name] = value
        for fence, name, encoding_flag, body in batched(sections, 4, strict=True):
            if encoding_flag == b"base64":
                body = base64.b64decode(body)
            elif encoding_flag == b"no-newline":
                body = body.removesuffix(b"\n")
            (case.input_files if fence == _INPUT_FENCE else case.expected_files)[name.decode()] = body
        return case

    def serialize(self) -> bytes:
        header_lines = (f"{name}: {value}\n".encode() for name, value in self.headers.items())
        input_sections = (
            _serialize_section(_INPUT_FENCE, *name_and_content) for name_and_content in self.input_files.items()
        )
        expected_sections = (
            _serialize_section(_EXPECTED_FENCE, *name_and_content) for name_and_content in self.expected_files.items()
        )
        return b"".join((*header_lines, *input_sections, *expected_sections))

    def write(self, path: Path) -> None:
        path.write_bytes(self.serialize())

    def unpack(self, directory: Path) -> None:
        """Write the input files under `directory`."""
        if "base" in self.headers:
            raise ValueError(f"the header 'base: {self.headers['base']}' names files that are not in the case")
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in self.input_files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)

    def get_header_words(self, header_name: str) -> list[str]:
        """The whitespace-separated values of `header_name`, or an empty list if it is absent."""
        return self.headers.get(header_name, "").split()

    @property
    def arguments(self) -> list[str]:
        """The command line, program name included."""
        return shlex.split(self.headers["run"])

    @property
    def working_directory(self) -> str:
        return self.headers.get("cwd", ".")

    @property
    def environment(self) -> dict[str, str]:
        return dict(assignment.split("=", 1) for assignment in self.get_header_words("env"))

    @property
    def accepted_exit_codes(self) -> list[int]:
        return [int(code) for code in self.get_header_words("exit")]

    @property
    def is_ordered(self) -> bool:
        return self.headers.get("order") != "any"


def find_case_paths(*paths: Path) -> list[Path]:
    """Each path that is a file, and the `.case` files under each path that is a directory."""
    return [*(sorted(path.rglob("*.case")) if path.is_dir() else [path]) for path in paths]


def get_case_id(path: Path) -> str:
    """Such as `run/cxl-let`."""
    return f"{path.parent.name}/{path.stem}"


def _serialize_section(fence: bytes, name: str, content: bytes) -> bytes:
    encoding_flag = b""
    if _NEEDS_BASE64_PATTERN.search(content.decode(errors="replace")) or _SECTION_HEADER_PATTERN.search(
        content + b"\n"
    ):
        encoding_flag, content = b" [base64]", base64.encodebytes(content)
    elif content and not content.endswith(b"\n"):
        encoding_flag, content = b" [no-newline]", content + b"\n"
    return b"%s %s%s %s\n%s" % (fence, name.encode(), encoding_flag, fence, content)
