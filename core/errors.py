"""The package's exceptions.

Each is also a `ValueError` or a `RuntimeError`: LangGraph server hides other messages from clients.
"""

from importlib.util import find_spec


class ReflexionError(Exception):
    """The base of every error that this package raises."""


class InputError(ReflexionError, ValueError):
    """An argument, setting, input or file is not valid."""


class MissingLessonError(InputError):
    """The namespace has no lesson with this id."""


class MissingRunError(InputError):
    """The namespace keeps no run with this id."""


class StaleLessonError(InputError):
    """A decision names a version of a lesson that has changed since."""


class ModelError(ReflexionError, RuntimeError):
    """A model could not be loaded, or its reply could not be used."""


class RefusalError(ModelError):
    """A model declined to answer, or its provider withheld the answer."""


class EmptyReplyError(ModelError):
    """A model's reply holds no text, and nothing says that it was refused."""


class StoreError(ReflexionError, RuntimeError):
    """A lesson store cannot be opened or reached."""


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Raise an error that names the install command, unless these modules can be imported."""
    if not all(map(find_spec, modules)):
        raise InputError(f'{feature} needs the "{extra}" extra: pip install ".[{extra}]"')


def describe(error: BaseException) -> str:
    """One line that names the cause."""
    text = " ".join(str(error).split())
    if isinstance(error, ReflexionError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status behind a client's error. Each client keeps it somewhere else."""
    if error is None:
        return None
    response = getattr(error, "response", None)
    for holder, name in ((error, "status_code"), (error, "code"), (response, "status_code")):
        if isinstance(status := getattr(holder, name, None), int):
            return status
    return status_of(error.__cause__)
