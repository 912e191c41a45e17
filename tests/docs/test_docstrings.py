"""Shift-Tab is of use on every public name."""

import ast
import enum
import inspect
import textwrap

from tests.docs.public import PUBLIC


def docstring(thing):
    """Its own, rather than a base class's or the signature that a dataclass makes up."""
    text = (
        inspect.cleandoc(thing.__doc__ or "") if inspect.isclass(thing) else inspect.getdoc(thing)
    )
    return "" if not text or text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def is_code(paragraph):
    try:
        tree = ast.parse(textwrap.dedent(paragraph))
    except SyntaxError:
        return False
    return any(isinstance(node, ast.Call | ast.Assign) for node in ast.walk(tree))


def test_every_public_name_has_a_docstring():
    assert len(PUBLIC) > 500
    bare = [name for name, thing in PUBLIC.items() if not docstring(thing)]
    assert not bare, f"Say in a docstring what each does, or start its name with _: {bare}"


def test_no_signature_hides_its_parameters():
    hidden = [
        name
        for name, thing in PUBLIC.items()
        if callable(thing)
        and not (inspect.isclass(thing) and issubclass(thing, enum.Enum | Exception))
        and {"args", "kwargs", "named"} & set(inspect.signature(thing).parameters)
    ]
    assert not hidden, f"Name what the * takes, or use halide_nb.signatures.shown_as: {hidden}"


def test_no_example_goes_unrun():
    unrun = [
        name for name, it in PUBLIC.items() if any(map(is_code, docstring(it).split("\n\n")[1:]))
    ]
    assert not unrun, f"Start each statement of the example with >>>, so that it runs: {unrun}"
