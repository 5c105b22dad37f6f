"""The optional libraries that some actions need, and the extras of this package that install them."""

import sys
from importlib.util import find_spec
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.jobs.rules import MISSING_OPTIONAL_LIBRARY


class OptionalLibrary(NamedTuple):
    module_name: str
    pip_requirement: str
    extra_name: str

    def check_installed(self, action_span: Span) -> Diagnostic | None:
        """The diagnostic's `payload` is this library."""
        if find_spec(self.module_name):
            return None
        message = (
            f"`{action_span.text}` needs the library {self.pip_requirement}. "
            f"Install it with `{sys.executable} -m pip install {self.pip_requirement}`, "
            f'or with `pip install ".[{self.extra_name}]"` in the clinker-lsp directory.'
        )
        return MISSING_OPTIONAL_LIBRARY.create_diagnostic(action_span, message, payload=self)


PYPDF_LIBRARY = OptionalLibrary("pypdf", "pypdf", "documents")
PYTHON_DOCX_LIBRARY = OptionalLibrary("docx", "python-docx", "documents")
REGEX_LIBRARY = OptionalLibrary("regex", "regex", "documents")
SENTENCEX_LIBRARY = OptionalLibrary("sentencex", "sentencex", "documents")
TOKENIZERS_LIBRARY = OptionalLibrary("tokenizers", "tokenizers", "tokenizers")
SCIKIT_LEARN_LIBRARY = OptionalLibrary("sklearn", "scikit-learn", "cluster")
