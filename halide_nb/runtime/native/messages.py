"""Errors and prints. Generated code formats them, and replaceable handlers deliver them."""

from collections.abc import Callable

from halide_nb.runtime.native.dialect import Ptr, Struct, stack, static, text, va_list
from halide_nb.runtime.native.libc import Word, abort, dprintf, free, vasprintf

STDERR = 2

Handler = Callable[[Ptr, Ptr], None]  # (user context, message)


class Handlers(Struct):
    error: Handler
    print: Handler


_handlers = static(Handlers)


def halide_nb_error(context: Ptr, format: Ptr, *arguments: int) -> None:
    """Format a message as printf does, and pass it to `halide_error`."""
    _deliver(halide_error, context, format, va_list(arguments))


def halide_nb_print(context: Ptr, format: Ptr, *arguments: int) -> None:
    """Format a message as printf does, and pass it to `halide_print`. No newline is added."""
    _deliver(halide_print, context, format, va_list(arguments))


def halide_error(context: Ptr, message: Ptr) -> None:
    """Report an error. The caller then returns a non-zero code."""
    _handlers.error(context, message)


def halide_print(context: Ptr, message: Ptr) -> None:
    _handlers.print(context, message)


def halide_set_error_handler(handler: Handler) -> Handler:
    """Replace what `halide_error` does, and return the previous handler."""
    previous = _handlers.error
    _handlers.error = handler
    return previous


def halide_set_custom_print(handler: Handler) -> Handler:
    """Replace what `halide_print` does, and return the previous handler."""
    previous = _handlers.print
    _handlers.print = handler
    return previous


def halide_default_error(context: Ptr, message: Ptr) -> None:
    dprintf(STDERR, text("Error: %s\n"), message)
    abort()


def halide_default_print(context: Ptr, message: Ptr) -> None:
    dprintf(STDERR, text("%s"), message)


def _deliver(handler: Handler, context: Ptr, format: Ptr, arguments: Ptr) -> None:
    message = stack(Word)
    if vasprintf(message, format, arguments) < 0:
        handler(context, format)  # Out of memory: the bare format still says what went wrong.
    else:
        handler(context, message.value)
        free(message.value)
