"""The kinds of output, argument and linkage, named as in Halide."""

from enum import Enum

from halide_nb.target import Target, TargetOS


class OutputFileType(Enum):
    """A file that `compile_to` or a Generator writes. The value ends the file's usual name."""

    assembly = ".s"
    bitcode = ".bc"
    c_header = ".h"
    c_source = ".halide_generated.cpp"
    compiler_log = ".halide_compiler_log"
    conceptual_stmt = ".conceptual.stmt"
    conceptual_stmt_html = ".conceptual.stmt.html"
    cpp_stub = ".stub.h"
    device_code = ".device_code"
    featurization = ".featurization"
    function_info_header = ".function_info.h"
    hlpipe = ".hlpipe"
    llvm_assembly = ".ll"
    object = ".o"
    python_extension = ".py.cpp"
    pytorch_wrapper = ".pytorch.h"
    registration = ".registration.cpp"
    schedule = ".schedule.h"
    static_library = ".a"
    stmt = ".stmt"
    stmt_html = ".stmt.html"


class StmtOutputFormat(Enum):
    """Whether a Stmt is written as plain text, or as a page that links it to the assembly."""

    Text = 0
    HTML = 1


class LinkageType(Enum):
    """Which of a pipeline's function, its `_argv` and its `_metadata` an object exports."""

    External = 0
    ExternalPlusMetadata = 1
    ExternalPlusArgv = 2
    Internal = 3


class ArgumentKind(Enum):
    """Whether an Argument is a scalar, a buffer that is read or a buffer that is filled."""

    InputScalar = 0
    InputBuffer = 1
    OutputBuffer = 2


_ON_WINDOWS = {OutputFileType.object: ".obj", OutputFileType.static_library: ".lib"}


def extension(kind: OutputFileType, target: Target) -> str:
    return _ON_WINDOWS.get(kind, kind.value) if target.os is TargetOS.Windows else kind.value
