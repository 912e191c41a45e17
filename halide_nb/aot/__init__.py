"""Ahead-of-time compilation: an algorithm, a schedule and a target, as files for a C++ build.

kinds         the outputs and their extensions
interface     the C function that a pipeline becomes, and its arguments
mangling      that function's symbol, when it is C++
outputs       which step makes each output, for one target or several
code          object, assembly and LLVM IR, from the JIT's own units
wrappers      the public function, `_argv` and `_metadata`, in LLVM IR
backtraces    debug information that points into the Stmt file
sources       headers and C++ files, from `templates/`
archive, files   static libraries, and writing atomically
"""
