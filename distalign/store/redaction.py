"""Messages that may be stored or shown in a report, where nothing may name a patient."""

from __future__ import annotations

import os
import re
from pathlib import Path

# Where an absolute path or a URL starts, with any quotation mark before it.
_START = re.compile(r"""(?<![^\s(\[])['"]?(?=/|\\\\|[A-Za-z]:[/\\]|[a-z][\w+.-]*://)""")
_AFTER = re.compile(r"""['"]|(?=[\s,:;)\]]|$)""")
# All that could be part of a path that has gone, or of a URL: up to the end of its clause.
_AT_MOST = re.compile(r""".*[/\\].*?(['"](?!\w)|(?=[:;] )|$)""", re.DOTALL)
_RELATIVE = re.compile(r"[/\\]|(?<![\w.])\w[\w^-]*\.[A-Za-z]{2,4}\b")  # a path, or a file's name
_QUOTED = re.compile(r"""(?<!\w)(['"]).*\1(?!\w)""")
_SHORT_WORDS = re.compile(r"\b[A-Za-z]{1,3}/[A-Za-z]{1,3}\b")  # as in mm/s or PAR/REC
_LONGEST_PATH = 4096
_UNKNOWN = "a file could not be used; the command's own output names it"


def without_paths(message: str) -> str:
    """The message with "a file" for each path, and without what it quotes from those files."""
    kept, rest = [], message
    while found := _START.search(rest):
        kept.append(rest[: found.start()])
        word, rest = _past_path(rest[found.end() :])
        kept.append(word)
    text = "".join(kept) + rest
    if kept:
        text = _QUOTED.sub("'...'", text)
    # Nothing tells where a relative path starts.
    return _UNKNOWN if _RELATIVE.search(_SHORT_WORDS.sub("", text)) else text


def _past_path(text: str) -> tuple[str, str]:
    """What the path at the start is, and the text after it.

    A name may hold spaces and punctuation, so only the file system can tell where a path ends.
    """
    for end in reversed(list(_AFTER.finditer(text, 1, _LONGEST_PATH))):
        if os.path.lexists(path := text[: end.start()]):
            return "a folder" if Path(path).is_dir() else "a file", text[end.end() :]
    gone = _AT_MOST.match(text)
    return "a file", text[gone.end() :] if gone else ""
