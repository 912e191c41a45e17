"""Errors and prints. Generated code formats them, and replaceable handlers deliver them."""

from collections.abc import Callable

from halide_nb.runtime.native.dialect import Long, Ptr, Struct, either, stack, static, text, va_list
from halide_nb.runtime.native.libc import Byte, abort, free, malloc, strlen
from halide_nb.runtime.native.system import format_into, write_all

STDERR = 2

_SHORT_BYTES = 512

Handler = Callable[[Ptr, Ptr], None]  # (user context, message)


class Handlers(Struct):
    """Null stands for the default, here and in the other modules' handlers."""

    error: Handler
    print: Handler


_handlers = static(Handlers)


def halide_error(context: Ptr, message: Ptr) -> None:
    """Report an error. The caller then returns a non-zero code."""
    either(_handlers.error, halide_default_error)(context, message)


def halide_print(context: Ptr, message: Ptr) -> None:
    either(_handlers.print, halide_default_print)(context, message)


def halide_set_error_handler(handler: Handler) -> Handler:
    """Replace what `halide_error` does, and return the previous handler."""
    previous = either(_handlers.error, halide_default_error)
    _handlers.error = handler
    return previous


def halide_set_custom_print(handler: Handler) -> Handler:
    """Replace what `halide_print` does, and return the previous handler."""
    previous = either(_handlers.print, halide_default_print)
    _handlers.print = handler
    return previous


def halide_default_error(context: Ptr, message: Ptr) -> None:
    _print(context, text("Error: %s\n"), message)
    abort()


def halide_default_print(context: Ptr, message: Ptr) -> None:
    write_all(STDERR, message, strlen(message))


def deliver(handler: Handler, context: Ptr, format: Ptr, arguments: Ptr, again: Ptr) -> None:
    """Format a message for `handler`. `arguments` and `again` are equal va_lists."""
    short = stack(Byte, _SHORT_BYTES)
    size = format_into(short, _SHORT_BYTES, format, arguments) + 1
    whole = malloc(size) if size > _SHORT_BYTES else 0
    if whole:
        format_into(whole, size, format, again)
    handler(context, whole if whole else short)
    free(whole)


def _print(context: Ptr, format: Ptr, *arguments: Long) -> None:
    deliver(halide_print, context, format, va_list(arguments), va_list(arguments))
