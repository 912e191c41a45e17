"""From statements to LLVM IR, assembly and objects."""
