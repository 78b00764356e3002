"""The package's messages, reworded for someone who sees a study and not a table or a command line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fastapi import HTTPException

from monai_climat.data.problems import Problem, ProblemsError
from monai_climat.errors import UserError, causes
from monai_climat_label.fields import readable_name
from monai_climat_label.values import Json

# How the package names a cell of a table that it was given in memory.
PLACE = re.compile(r"the input(?:, row \d+)?(?:, column '(?P<column>[^']*)')?(?:, value (?P<value>'.*?'|\".*?\"))?: ")
OTHER_ROWS = re.compile(r" \([\d,]+ more like it[^)]*\)")
FOR_THE_COMMAND_LINE = re.compile(r" --[a-z]|`")


class Wording:
    """Takes the server's paths, row numbers and command-line advice out of messages.

    Args:
        folders: folders whose files are named by their path within them.
        uploads: the folder of temporary uploads, whose names mean nothing to a client.
    """

    def __init__(self, folders: Sequence[Path], uploads: Path) -> None:
        self._prefixes = sorted((os.path.join(folder, "") for folder in folders), key=len, reverse=True)
        self._upload = re.compile(re.escape(os.path.join(uploads, "")) + r"[^:']*(: )?")

    def plain(self, text: str) -> str:
        """One message or warning, for a reader."""
        text = PLACE.sub(_readable_place, OTHER_ROWS.sub("", text.removeprefix("Warning: ")))
        text = self._upload.sub(lambda found: "This file: " if found[1] else "this file", text)
        for prefix in self._prefixes:
            text = text.replace(prefix, "")
        first, *others = re.split(r"(?<=\.) ", text)
        advice = [sentence for sentence in others if not FOR_THE_COMMAND_LINE.search(sentence)]
        return " ".join([first, *advice]).replace("the cell", "it")

    def refusal(self, error: BaseException) -> Json | None:
        """The answer to an error that the client can put right. None for a fault in the program.

        `detail` is MONAI Label's usual message. `problems` has the same by field, for a form.
        """
        for cause in causes(error):
            if isinstance(cause, HTTPException):
                return {"detail": cause.detail}
            if isinstance(cause, ProblemsError):
                problems = [self.problem(problem) for problem in cause.problems]
                distinct = list({problem["message"]: problem for problem in problems}.values())
                return {"detail": " ".join(problem["detail"] for problem in distinct), "problems": distinct}
            if isinstance(cause, UserError):
                return {"detail": self.plain(str(cause))}
            if isinstance(cause, OSError) and cause.strerror:
                return {"detail": f"The server cannot read or write one of its files: {cause.strerror}."}
        return None

    def reason(self, error: BaseException) -> str:
        """Why something was refused, in one text."""
        refusal = self.refusal(error) or {"detail": f"The server failed with {type(error).__name__}."}
        return " ".join(problem["message"] for problem in refusal.get("problems", [])) or refusal["detail"]

    def problem(self, problem: Problem) -> Json:
        """One problem's `field`, its `message` for a reader, and its `detail` for a program."""
        text = self.plain(f"{problem.message} {problem.remedy}".strip())
        if problem.column in ("image", "") or not problem.value:
            if not problem.message.startswith(os.sep):
                text = text[:1].upper() + text[1:]
            return {"field": problem.column, "message": text, "detail": text}
        value = problem.value[:200]
        return {
            "field": problem.column,
            "message": f"{readable_name(problem.column)} '{value}': {text}",
            "detail": f"In column '{problem.column}', value '{value}': {text}",
        }


def _readable_place(found: re.Match[str]) -> str:
    if found["column"] in (None, "image"):
        return ""
    return " ".join(filter(None, [readable_name(found["column"]), found["value"]])) + ": "
