"""Ahead-of-time compilation: an algorithm, a schedule and a target, as files for a C++ build.

program, kinds     what is compiled, and the outputs that can be asked for
outputs            which step makes each output, for one target or several
pipeline           a program, compiled to the same units as in the JIT
interface, mangling   the C function that it becomes, and that function's symbols
wrappers           the function, its `_argv` and its `_metadata`, in LLVM IR
code, joining      the object, its assembly and its LLVM IR
libraries          the runtime and its helpers, for any processor
backtraces         debug information that points into the Stmt file
sources, c_source  headers and C++ files, partly from `templates/`
archive, files     static libraries, and writing atomically
cmake/             the package HalideNb, with `add_halide_library`
"""
